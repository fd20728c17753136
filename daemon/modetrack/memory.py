"""What a pipeline has learned, kept part by part between one set of stages and the next."""

from collections.abc import Callable
from itertools import chain
from typing import Protocol, TypeVar

import numpy as np

from modetrack.stage import Checkpoint, Layout, parts_of, prefixed

UNREADABLE = "unreadable"  # in a part that a file has lost, the only key; its value says why
# Where the names of each role's channels are stored, and where release 0.1.0 had them, if it did.
ROLES = {"responses": "alarms.channels", "forces": "", "context": "alarms.context"}
COSTS = {
    "file": "everything is learned again, and earlier alarms are forgotten",
    "continuity": "the count of samples starts again",
    "tracker": "the modes get new numbers",
    "monitor": "the predictor is learned again",
    "alarms": "the baselines are learned again, and earlier alarms are forgotten",
}


class Lasting(Protocol):
    def checkpoint(self) -> Checkpoint: ...

    def restore(self, saved: Checkpoint, /) -> None: ...


Stage = TypeVar("Stage", bound=Lasting)


class Memory:
    """A part that cannot be read costs only itself, and leaves a sentence in `losses`."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.parts = parts_of(checkpoint)
        self.losses: list[str] = []
        self.next_mode = 1
        for name, part in list(self.parts.items()):
            if UNREADABLE in part:
                self._lose(name, str(part[UNREADABLE]))
        # Each of these holds the numbers in use, so that losing one does not free them.
        for key, step in (("pipeline.next_mode", 0), ("tracker.next_mode", 0), ("alarms.modes", 1)):
            if (numbers := checkpoint.get(key)) is not None and numbers.dtype.kind == "i":
                self.next_mode = max(self.next_mode, int(numbers.max(initial=0)) + step)
        own = self.parts.pop("pipeline", {})
        self._names = {  # of the newest layout's channels
            role: own.get(role, checkpoint.get(first_release_key, np.empty(0))).tolist()
            for role, first_release_key in ROLES.items()
        }
        self.must_relearn = "relearn" in own  # release 0.1.0 left this for the first block

    def resume(self, name: str, build: Callable[[], Stage]) -> Stage:
        """A new stage, with its part restored if there is one that it can read."""
        stage = build()
        if part := self.parts.get(name):
            try:
                stage.restore(self._numbered(part) if "next_mode" in part else part)
                return stage
            except Exception as error:  # whatever is wrong with it, the other parts are sound
                self._lose(name, str(error) if isinstance(error, ValueError) else repr(error))
                stage = build()
        if self.next_mode > 1 and "next_mode" in (fresh := stage.checkpoint()):
            stage.restore(self._numbered(fresh))
        return stage

    def keep(self, name: str, part: Checkpoint) -> None:
        self.parts[name] = part
        self.next_mode = max(self.next_mode, int(part.get("next_mode", 1)))

    def follow_renaming(self, layout: Layout) -> None:
        """If as many names of a role have come as have gone, they are the same sensors in order."""
        lists = [(part, k) for part in self.parts.values() for k in part if k.endswith("channels")]
        known = {name for part, key in lists for name in part[key].ravel().tolist()}
        roles = layout.responses, layout.forces, layout.context
        before, self._names = self._names, dict(zip(ROLES, roles, strict=True))
        old, new = set(chain(*before.values())), set(chain(*roles))
        renamed: dict[str, str] = {}
        for role, names in self._names.items():
            gone = [name for name in before[role] if name not in new]
            come = [name for name in names if name not in old]
            if len(gone) == len(come):
                renamed |= {a: b for a, b in zip(gone, come, strict=True) if b not in known}
        for part, key in lists if renamed else ():
            listed = part[key].ravel().tolist()
            part[key] = np.array([renamed.get(name, name) for name in listed], dtype=str)

    def checkpoint(self) -> Checkpoint:
        own = {
            "version": np.array(1),
            "next_mode": np.array(self.next_mode),
            **{role: np.array(names, dtype=str) for role, names in self._names.items()},
        }
        saved = prefixed("pipeline", own)
        for name, part in self.parts.items():
            saved |= prefixed(name, part)
        return saved

    def _numbered(self, part: Checkpoint) -> Checkpoint:
        return part | {"next_mode": np.array(self.next_mode)}

    def _lose(self, name: str, cause: str) -> None:
        del self.parts[name]
        cost = COSTS.get(name, "it is left out")
        what = "the checkpoint" if name == "file" else f"the checkpoint's part {name!r}"
        self.losses.append(f"{what} cannot be read, so {cost}: {cause:.200}")
