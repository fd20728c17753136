"""The settings of one stream's pipeline. Every one is optional."""

from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from modetrack.durations import duration_s

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


def _in_seconds(value: object) -> object:
    if not isinstance(value, str):
        return value
    try:
        return duration_s(value) or float(value)
    except ValueError:
        raise ValueError(
            f"{value!r} is no length of time; give seconds, or 90min, 12h or 30d"
        ) from None


Duration = Annotated[Positive, BeforeValidator(_in_seconds)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Expert(Section):
    """Pins for what the tracker otherwise chooses from the data."""

    order: Annotated[int, Field(ge=2, le=32)] | None = None
    window_s: Positive | None = None
    level: Annotated[int, Field(ge=0, le=20)] | None = None  # the rate is halved this many times
    ridge: Positive | None = None  # a multiple of the built-in regularisation


class NamedMode(Section):
    """A name, and optional fixed alarm limits, for the mode first found nearest to `near_hz`."""

    name: Annotated[str, Field(min_length=1, max_length=100)]
    near_hz: Positive
    min_hz: Positive | None = None
    max_hz: Positive | None = None

    @model_validator(mode="after")
    def _limits_rise(self) -> Self:
        if self.min_hz and self.max_hz and self.min_hz >= self.max_hz:
            raise ValueError(
                f"min_hz is {self.min_hz:g}; it must lie below max_hz, {self.max_hz:g}"
            )
        return self


class StreamSettings(Section):
    channels: tuple[str, ...] = ()  # responses
    force: tuple[str, ...] = ()
    context: tuple[str, ...] = ()
    rpm: str | None = None  # the channel that holds a shaft's speed
    band_hz: tuple[Annotated[float, Field(ge=0)], Positive] | None = None
    max_lag_s: Positive | None = None
    baseline_s: Duration | None = None  # calendar time from the first sample
    bursts: bool | None = None  # identify each burst as a whole; by default, if the stream has them
    max_relative_error: Positive | None = None  # a fixed alarm limit on the prediction error
    modes: tuple[NamedMode, ...] = ()
    expert: Expert = Expert()

    @model_validator(mode="after")
    def _band_rises(self) -> Self:
        if self.band_hz and self.band_hz[0] >= self.band_hz[1]:
            raise ValueError(f"band_hz is {list(self.band_hz)}; give the lower edge first")
        return self
