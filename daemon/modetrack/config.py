"""The settings file: the service's own settings, and those of each stream."""

import difflib
import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails

from modetrack.settings import Positive, Section, StreamSettings
from modetrack_sources.addresses import DEFAULT_ENDPOINT, check_endpoint, split_address
from modetrack_sources.errors import InputError
from modetrack_sources.limits import check_stream_name

S = TypeVar("S", bound=Section)

MAX_FILE_BYTES = 1_000_000
FLAG_OF = {"band_hz": "band", "max_lag_s": "max-lag", "baseline_s": "baseline"}
KEY_OF = {flag.replace("-", "_"): key for key, flag in FLAG_OF.items()}


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    return Path(info.context or "") / path.expanduser()


def _checked_address(address: str) -> str:
    split_address(address)
    return address


def _default_state() -> Path:
    if from_systemd := os.environ.get("STATE_DIRECTORY"):
        return Path(from_systemd)
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "modetrack"


Place = Annotated[Path, AfterValidator(_beside_the_file)]
Endpoint = Annotated[str, StringConstraints(strip_whitespace=True), AfterValidator(check_endpoint)]
StreamName = Annotated[str, AfterValidator(check_stream_name)]
Megabytes = Annotated[float, Field(ge=1, le=1e9)]


class Service(Section):
    listen: Endpoint = DEFAULT_ENDPOINT
    connect: tuple[Endpoint, ...] = ()  # senders that bind
    publish: Endpoint = "tcp://127.0.0.1:5556"
    http: Annotated[str, AfterValidator(_checked_address)] = "127.0.0.1:9555"
    state: Place = Field(default_factory=_default_state)
    max_streams: Annotated[int, Field(ge=1, le=10_000)] = 500
    silent_after_s: Positive = 10.0
    history_mb: Annotated[Megabytes, Field(ge=16)] = 2000
    recording_mb: Megabytes = 5000
    webhook_file: Place | None = None  # it holds the address, which is often a secret


class Security(Section):
    secret_key: Place | None = None
    client_keys: Place | None = None  # a folder of public keys
    http_token_file: Place | None = None
    trusted_network: bool = False

    @model_validator(mode="after")
    def _keys_come_together(self) -> "Security":
        if (self.secret_key is None) != (self.client_keys is None):
            raise ValueError("set both secret_key and client_keys; `modetrack keys` makes them")
        return self


class Stream(StreamSettings):
    """A pipeline's settings, and what the service does around that pipeline."""

    model: Place | None = None
    record: Literal["events", True, False] = "events"
    geometry: Place | None = None
    context_stream: StreamName | None = None  # it has only context, by its own clock


HOMES: dict[str, type[Section]] = {"service": Service, "security": Security, "defaults": Stream}


class Config(Section):
    service: Service = Field(default_factory=Service)
    security: Security = Security()
    defaults: Stream = Stream()
    streams: dict[StreamName, Stream] = Field(default_factory=dict)

    def section(self, name: str | None) -> Stream:
        """The stream's own keys, over those of [defaults]."""
        own = self.streams.get(name or "", Stream())
        stated = {key: getattr(own, key) for key in own.model_fields_set}
        pins = own.expert.model_dump(exclude_unset=True)
        expert = self.defaults.expert.model_copy(update=pins)
        return self.defaults.model_copy(update=stated | {"expert": expert})

    def stream(self, name: str | None) -> StreamSettings:
        section = self.section(name)
        return StreamSettings(**{key: getattr(section, key) for key in StreamSettings.model_fields})

    def context_streams(self) -> set[str]:
        sections = self.defaults, *self.streams.values()
        return {section.context_stream for section in sections if section.context_stream}

    def model_path(self, name: str | None) -> Path | None:
        return self.section(name).model


def load_config(path: Path | None) -> Config:
    """Read a settings file, or give the defaults. Its paths are relative to its own folder."""
    if path is None:
        return Config()
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over 1 MB, too large for a settings file.")
        text = path.read_text(encoding="utf-8-sig")
        return Config.model_validate(tomllib.loads(text), context=path.absolute().parent)
    except OSError as error:
        raise InputError(f"Cannot read the settings file {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        line = re.search(r"at line (\d+)", str(error))
        shown = f" That line is {text.split(chr(10))[int(line[1]) - 1][:200]!r}." if line else ""
        raise InputError(f"{path} is not valid TOML: {error}.{shown}") from None
    except ValidationError as error:
        faults = (f"{path}: {_explain(fault, _dotted(fault))}" for fault in error.errors())
        raise InputError("\n".join(faults)) from None


def with_flags(settings: S, **flags: Any) -> S:
    """`settings` with command-line flags laid over it. Flags that are None or empty are ignored."""
    given = {KEY_OF.get(k, k): value for k, value in flags.items() if value not in (None, [], ())}
    try:
        return settings.model_validate(dict(settings) | given)
    except ValidationError as error:
        fault = error.errors()[0]
        key = str(fault["loc"][0]) if fault["loc"] else "band_hz"
        raise InputError(_explain(fault, f"--{FLAG_OF.get(key, key)}")) from None


def _dotted(fault: ErrorDetails) -> str:
    parts = (f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])
    return "".join(parts).removeprefix(".").removesuffix(".[key]")


def _explain(fault: ErrorDetails, where: str) -> str:
    if fault["type"] == "extra_forbidden":
        return f"{where} is not a setting. {_suggestion(fault['loc'])}"
    if fault["type"] == "missing":
        return f"{where} is missing. Add it."
    if fault["type"] == "value_error":
        return f"{where}: {str(fault['ctx']['error']).removesuffix('.')}."
    need = re.sub(r"^\w+ should", "It should", fault["msg"])
    need = need.replace("a valid tuple", "a list in square brackets")
    need = re.sub(r"a valid dictionary.*", "a table, with its name in square brackets", need)
    return f"{where} is {fault['input']!r}. {need}."


def _suggestion(location: tuple[int | str, ...]) -> str:
    *tables, key = map(str, location)
    section: type[BaseModel] = Config
    for table in tables[:1] + tables[2:] if tables[:1] == ["streams"] else tables:
        if field := section.model_fields.get(table):
            kinds: tuple[Any, ...] = (field.annotation, *get_args(field.annotation))
            section = next(kind for kind in kinds if hasattr(kind, "model_fields"))
    for home, other in HOMES.items():
        if key in other.model_fields:
            return f"Put it under [{home}]."
    if close := difflib.get_close_matches(key.lower(), section.model_fields, n=1):
        return f"Did you mean {close[0]}?"
    return f"The keys here are {', '.join(section.model_fields)}."
