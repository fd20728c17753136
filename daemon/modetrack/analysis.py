"""`analyse`: all of `replay` in one call, for scripts and notebooks."""

import html
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from difflib import get_close_matches
from numbers import Real
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from modetrack.config import KEY_OF, with_flags
from modetrack.garbage import seldom_collected
from modetrack.geometry import load_geometry
from modetrack.pbp import Model
from modetrack.replay.feeding import Job
from modetrack.replay.modal_table import HEADINGS, KEY, REPORT, terminal_cells
from modetrack.replay.outputs import check_out, replacing
from modetrack.replay.reading import as_records
from modetrack.replay.record import OUTPUTS, replay_job
from modetrack.replay.spreading import Spread
from modetrack.replay.summary import Summary
from modetrack.settings import StreamSettings
from modetrack_sources.errors import InputError
from modetrack_sources.files.listing import listed
from modetrack_sources.files.loaded import recording_of
from modetrack_sources.files.opening import AnyPath

QUICK_S = 2.0  # shorter work shows no progress
ROLES = ("channels", "force", "context")


class _Table:
    """One of the CSV files, parsed when it is first asked for."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, analysis: "Analysis", owner: type) -> NDArray[np.void]:
        if analysis is None:
            return self
        records = as_records(analysis._files[f"{self._name}.csv"].decode())
        setattr(analysis, self._name, records)
        return records


class Analysis:
    """Each table is a structured array with its CSV file's columns, as `pandas.DataFrame` takes."""

    modes, shapes, tracks, trend = _Table(), _Table(), _Table(), _Table()
    errors, events, backbone = _Table(), _Table(), _Table()

    def __init__(self, summary: Summary, files: dict[str, bytes]) -> None:
        self._summary, self._files = summary, files
        self.notices = [_in_keywords(str(notice)) for notice in summary.notices]
        self.notes = [_in_keywords(line.strip()) for line in (*summary.lines, *summary.roles)]
        # The date at which `time_s` is zero.
        self.start = summary.epoch_s and datetime.fromtimestamp(summary.epoch_s, UTC)

    def save(self, folder: AnyPath, *, overwrite: bool = False) -> None:
        """Write the folder that `replay` would have."""
        out = Path(folder)
        with _in_words_of_the_call():
            check_out(out, [out / name for name in self._files], overwrite=overwrite)
        with replacing(out, OUTPUTS) as draft:
            for name, content in self._files.items():
                (draft / name).write_bytes(content)

    def __repr__(self) -> str:
        rows = [HEADINGS, *map(terminal_cells, self._summary.table.modes)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        table = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        verdict = map(_in_keywords, self._summary.verdict)
        return "\n".join([*self.notes, *self.notices, *(table if rows[1:] else ()), *verdict])

    def _repr_html_(self) -> str:
        """The table is plain, so that it also shows where a notebook's scripts may not run."""

        def tagged(tag: str, texts: Sequence[str]) -> str:
            return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

        rows = [tagged("td", terminal_cells(mode)) for mode in self._summary.table.modes]
        table = "".join(f"<tr>{row}</tr>" for row in [tagged("th", HEADINGS), *rows])
        # In a quoted attribute only these two are special, and the page is 5 MB.
        page = self._files[REPORT].decode().replace("&", "&amp;").replace('"', "&quot;")
        return (
            f'<div class="tex2jax_ignore mathjax_ignore">{tagged("p", self.notices)}'
            + (f"<table>{table}</table>{tagged('p', [KEY])}" if rows else "")
            + '</div><iframe name="plots" title="Plots" sandbox="allow-scripts" '
            + f'style="width:100%;height:720px;border:0" srcdoc="{page}"></iframe>'
        )


@seldom_collected()
def analyse(
    source: Any,
    rate_hz: float | None = None,
    *,
    columns: Sequence[str] = (),
    geometry: AnyPath | None = None,
    model: Model | AnyPath | None = None,
    context_file: AnyPath | None = None,
    jobs: int = 1,
    progress: bool = True,
    **settings: Any,
) -> Analysis:
    """Find and track the modes of one record, with the numbers that `modetrack replay` gives.

    `source` is a path, a list of paths to join, a (time, channel) array whose channels `columns`
    may name, or a DataFrame. Other keywords are a stream's settings, such as `band_hz=(1, 20)`.
    """
    stream = _settings(settings)
    if not (rate_hz is None or isinstance(rate_hz, Real)):
        raise InputError(f"rate_hz is {rate_hz!r}. Give a number.")
    for keyword, path in {"geometry": geometry, "context_file": context_file}.items():
        if not isinstance(path, str | os.PathLike | None):
            raise InputError(
                f"{keyword} takes a path, not a {type(path).__name__}. Save it as CSV."
            )
    source = list(source) if isinstance(source, Iterator) else source
    paths = [source] if isinstance(source, str | os.PathLike) else source
    is_files = isinstance(paths, list | tuple) and all(
        isinstance(path, str | os.PathLike) for path in paths
    )
    if is_files and (len(columns) or not paths):
        raise InputError("Give at least one path, and no `columns`: a file has its own names.")
    with _in_words_of_the_call():
        others = [
            Path(p) for p in (geometry, context_file, model) if isinstance(p, str | os.PathLike)
        ]
        recording = None if is_files else recording_of(source, rate_hz, columns)
        files = [recording.path] if recording else listed(map(Path, paths), but=others)
        with TemporaryDirectory(prefix="modetrack-") as folder, _progress(progress) as on_progress:
            job = Job(
                files[0].name,
                tuple(files),
                Path(folder),
                stream,
                model if model is None or isinstance(model, Model) else Model.load(Path(model)),
                rate_hz,
                context_file=Path(context_file) if context_file else None,
                geometry=load_geometry(Path(geometry), files) if geometry else None,
                recording=recording,
            )
            summary = replay_job(job, on_progress, Spread(jobs))
            written = {p.name: p.read_bytes() for p in job.folder.iterdir() if p.name in OUTPUTS}
        if not written:
            raise (OSError if summary.exit_code == 1 else InputError)("\n".join(summary.problems))
    for problem in summary.problems:
        warnings.warn(problem, stacklevel=2)
    return Analysis(summary, written)


def _settings(stated: dict[str, Any]) -> StreamSettings:
    known = [*StreamSettings.model_fields, *KEY_OF]
    for key in stated.keys() - known:
        close = get_close_matches(key, [*known, "rate_hz", "geometry"], n=1)
        close = ["rate_hz"] if key.lower() == "fs" else close
        raise InputError(f"{key} is not a setting. " + "".join(f"Did you mean {c}?" for c in close))
    for role in stated.keys() & ROLES:
        names = stated[role]
        if names is not None:
            stated[role] = [*map(str, [names] if np.isscalar(names) else names)]
    plain = {key: v.tolist() if isinstance(v, np.ndarray) else v for key, v in stated.items()}
    with _in_words_of_the_call():
        return with_flags(StreamSettings(), **plain)


@contextmanager
def _in_words_of_the_call() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(_in_keywords(str(error))) from None


def _in_keywords(message: str) -> str:
    """The readers' messages name the command's flags."""
    words = {"--rate HZ": "rate_hz", "--rate": "rate_hz", "--overwrite": "overwrite=True"}
    words |= {"--out": "folder", "--context-file": "context_file"}
    words |= {f"--{flag.replace('_', '-')}": key for flag, key in KEY_OF.items()}
    words |= {f"--{key}": key for key in StreamSettings.model_fields}
    for flag, keyword in words.items():
        message = message.replace(flag, keyword)
    return message


@contextmanager
def _progress(is_shown: bool) -> Iterator[Callable[[float], None]]:
    form = "{l_bar}{bar}| {elapsed}<{remaining}"
    with tqdm(total=1.0, delay=QUICK_S, leave=False, bar_format=form, disable=not is_shown) as bar:
        yield lambda fraction: bar.update(min(fraction, 1.0) - bar.n)
