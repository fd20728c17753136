"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Config = Annotated[Path | None, Option("--config", metavar="FILE", help="A settings file.")]
ModelFile = Annotated[
    Path | None, Option("--model", metavar="FILE", help="A predictor made by `train`.")
]
Rate = Annotated[
    float | None, Option("--rate", metavar="HZ", help="The sample rate, if the source has none.")
]
Channels = Annotated[
    list[str] | None, Option("--channels", metavar="NAME", help="A response channel; repeatable.")
]
Force = Annotated[
    list[str] | None, Option("--force", metavar="NAME", help="A measured force; repeatable.")
]
Context = Annotated[
    list[str] | None,
    Option("--context", metavar="NAME", help="Temperature or the like; repeatable."),
]
Rpm = Annotated[
    str | None, Option("--rpm", metavar="NAME", help="The channel with a shaft's speed, in rpm.")
]
Band = Annotated[
    tuple[float, float] | None,
    Option("--band", metavar="LO HI", help="Report only modes in this band, in Hz."),
]
MaxLag = Annotated[
    float | None,
    Option("--max-lag", metavar="SECONDS", help="How long a settled value may take."),
]
Baseline = Annotated[
    str | None,
    Option("--baseline", metavar="TIME", help="How long it is healthy: seconds, 12h or 30d."),
]
State = Annotated[Path | None, Option(metavar="DIR", help="The daemon's state folder.")]
Out = Annotated[Path, Option("--out", metavar="DIR", help="The folder for the results.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results.")]
GeometryFile = Annotated[
    Path | None,
    Option("--geometry", metavar="FILE", help="Each channel's position and direction."),
]
