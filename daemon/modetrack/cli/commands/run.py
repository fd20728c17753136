from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from modetrack.cli import options

if TYPE_CHECKING:
    from modetrack.config import Config


def run(
    config: options.Config = None,
    listen: Annotated[
        str | None, Option(metavar="EP", help="Where samples come in (tcp://127.0.0.1:5555).")
    ] = None,
    connect: Annotated[
        list[str] | None, Option(metavar="EP", help="A sender that binds; repeatable.")
    ] = None,
    publish: Annotated[
        str | None, Option(metavar="EP", help="Where results go out (tcp://127.0.0.1:5556).")
    ] = None,
    http: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Dashboard and metrics (127.0.0.1:9555).")
    ] = None,
    state: Annotated[
        Path | None, Option(metavar="DIR", help="For history and checkpoints.")
    ] = None,
    model: options.ModelFile = None,
    channels: options.Channels = None,
    force: options.Force = None,
    context: options.Context = None,
    rpm: options.Rpm = None,
    band: options.Band = None,
    max_lag: options.MaxLag = None,
    baseline: options.Baseline = None,
) -> None:
    """Run the daemon. Flags for streams stand in for the defaults of the settings file."""
    from modetrack.service.systemd import Signals

    signals = Signals()  # before the slow imports, during which a signal may already come

    from modetrack.config import load_config, with_flags
    from modetrack.service.daemon import serve

    def read_config() -> "Config":
        loaded = load_config(config)
        service = with_flags(
            loaded.service, listen=listen, connect=connect, publish=publish, http=http, state=state
        )
        defaults = with_flags(
            loaded.defaults,
            model=model,
            channels=channels,
            force=force,
            context=context,
            rpm=rpm,
            band=band,
            max_lag=max_lag,
            baseline=baseline,
        )
        return loaded.model_copy(update={"service": service, "defaults": defaults})

    serve(read_config, signals)
