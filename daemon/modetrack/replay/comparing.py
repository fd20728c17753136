"""Compare two folders of results, and write the pairs, the cross-MAC and a report."""

from dataclasses import asdict
from pathlib import Path

from modetrack.correlation.comparison import Comparison, Pair
from modetrack.geometry import Geometry
from modetrack.replay.modal_table import REPORT, Z_95, significant
from modetrack.replay.notices import listing
from modetrack.replay.outputs import replacing
from modetrack.replay.tables import figure, safe_text, write_csv
from modetrack.web.findings import Notice
from modetrack.web.page import comparison_page
from modetrack.web.shapes import describe_comparison

PAIRS, MAC = "pairs.csv", "mac.csv"
OUTPUTS = (PAIRS, MAC, REPORT)
COLUMNS = (
    "before_mode,after_mode,before_hz,after_hz,change_ratio,mac,"
    "change_std,before_damping,after_damping,name"
)
HEADINGS = ("Mode", "Before (Hz)", "After (Hz)", "Change (%)", "MAC", "Damping (%)")
KEY = "± gives the 95 % interval of the estimates. Weather and load move frequencies too."


def write_comparison(comparison: Comparison, geometry: Geometry | None, folder: Path) -> None:
    before, after = comparison.before, comparison.after
    content = describe_comparison(comparison, geometry) | {
        "notices": [asdict(notice) for notice in notices(comparison)],
        "headings": HEADINGS,
        "rows": [terminal_cells(pair) for pair in comparison.pairs],
        "key": KEY,
    }
    with replacing(folder) as draft:
        write_csv(draft / PAIRS, COLUMNS.split(","), map(_csv_cells, comparison.pairs))
        rows = (
            (ours.mode, theirs.mode, figure(value))
            for ours, values in zip(before.modes, comparison.mac, strict=True)
            for theirs, value in zip(after.modes, values, strict=True)
        )
        write_csv(draft / MAC, ("before_mode", "after_mode", "mac"), rows)
        (draft / REPORT).write_bytes(comparison_page(f"{before.name} and {after.name}", content))


def notices(comparison: Comparison) -> list[Notice]:
    found, pairs = [], comparison.pairs
    if comparison.unlike:
        text = f"{comparison.unlike}. Check each channel's place, direction and gain in both."
        found.append(Notice("bad", "The sensors may differ", text))
    if comparison.unshared:
        text = f"only one of the results has {listing(comparison.unshared)}."
        found.append(Notice("warn", "Channels left out", text))
    if len(comparison.channels) == 1:
        found.append(Notice("quiet", "One sensor", "modes are paired by frequency alone."))
    for side, alone in (
        (comparison.before, [pair.either for pair in pairs if not pair.after]),
        (comparison.after, [pair.either for pair in pairs if not pair.before]),
    ):
        if alone:
            modes = listing(f"mode {m.mode} at {m.frequency_hz:.4g} Hz" for m in alone)
            found.append(Notice("warn", "No partner", f"only {side.name} has {modes}."))
    return found


def terminal_cells(pair: Pair) -> list[str]:
    sides = pair.before, pair.after
    name = next((mode.name for mode in sides if mode and mode.name), "")
    change = f"{100 * pair.change_ratio:+.2f} ± {100 * Z_95 * pair.change_std:.2f}"
    return [
        (" → ".join(str(mode.mode) if mode else "-" for mode in sides) + f" {name}").strip(),
        *(significant(mode.frequency_hz, 5) if mode else "-" for mode in sides),
        *((change, f"{pair.mac:.3f}") if all(sides) else ("no partner", "-")),
        " → ".join(significant(100 * mode.damping_ratio, 3) if mode else "-" for mode in sides),
    ]


def _csv_cells(pair: Pair) -> list[object]:
    sides = pair.before, pair.after
    return [
        *(mode and mode.mode for mode in sides),
        *(mode and figure(mode.frequency_hz) for mode in sides),
        *map(figure, (pair.change_ratio, pair.mac, pair.change_std)),
        *(mode and figure(mode.damping_ratio) for mode in sides),
        safe_text(next((mode.name for mode in sides if mode and mode.name), None)),
    ]
