"""The HTML pages, with their scripts linked for the dashboard or inlined for a file."""

import html
import json
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from modetrack.web.timeline import Json

STATIC = Path(__file__).with_name("static")
DRAWING = ("text.js", "structure.js", "mac.js")
PLOTS = ("text.js", "plots.js", "trend.js")
PANELS = (*DRAWING, *PLOTS[1:], "tracks.js", "shapes.js", "curves.js", "panels.js", "table.js")
LIVE_SCRIPTS = (*PANELS, "overview.js", "live.js")
PLOTLY = "plotly.min.js"

# Plotly sets inline styles and draws heat maps as data images. Nothing may come from elsewhere.
POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data: blob:; base-uri 'none'"


def plotly_script() -> Path:
    """Found without importing plotly, which would take longer than a short replay."""
    package = find_spec("plotly")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("No module named 'plotly'")
    return Path(package.origin).parent / "package_data" / "plotly.min.js"


def script_path(name: str) -> Path:
    return plotly_script() if name == PLOTLY else STATIC / name


def live_page() -> bytes:
    scripts = "".join(f'<script src="static/{name}"></script>' for name in (PLOTLY, *LIVE_SCRIPTS))
    policy = f"{POLICY}; script-src 'self'; connect-src 'self'"
    return _page("modetrack", "stream.html", policy, scripts.encode())


def report_page(title: str, content: Json) -> bytes:
    return _file(title, "stream.html", content, (*PANELS, "evidence.js", "report.js", PLOTLY))


def index_page(title: str, content: Json) -> bytes:
    return _file(title, "index.html", content, (*PLOTS, "index.js", PLOTLY))


def comparison_page(title: str, content: Json) -> bytes:
    return _file(title, "comparison.html", content, (*DRAWING, "comparison.js"))


def _file(title: str, body: str, content: Json, names: Sequence[str]) -> bytes:
    """A page that needs no server. Plotly comes last, so that the text does not wait for it."""
    # With no "<" in it, the users' text cannot end the script element.
    text = json.dumps(content, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    scripts = b'<script type="application/json" id="content">%b</script>' % text.encode()
    scripts += b"".join(b"<script>%b</script>" % script_path(name).read_bytes() for name in names)
    return _page(title, body, f"{POLICY}; script-src 'unsafe-inline'", scripts)


def _page(title: str, body: str, policy: str, scripts: bytes) -> bytes:
    page, style, main = ((STATIC / n).read_text("utf-8") for n in ("page.html", "style.css", body))
    filled = page.format(title=html.escape(title), policy=policy, style=style, main=main)
    return filled.encode(errors="replace") + scripts
