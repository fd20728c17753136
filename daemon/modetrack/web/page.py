"""The one HTML page, with its scripts linked for the dashboard or inlined for a report."""

import html
import json
from importlib.util import find_spec
from pathlib import Path

from modetrack.web.timeline import Json

STATIC = Path(__file__).with_name("static")
SHARED_SCRIPTS = ("text.js", "plots.js", "tracks.js", "panels.js", "table.js", "trend.js")
LIVE_SCRIPTS = (*SHARED_SCRIPTS, "overview.js", "live.js")
REPORT_SCRIPTS = (*SHARED_SCRIPTS, "report.js")

# Plotly sets inline styles and draws heat maps as data images. Nothing may come from elsewhere.
POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data: blob:; base-uri 'none'"


def plotly_script() -> Path:
    """Found without importing plotly, which would take longer than a short replay."""
    package = find_spec("plotly")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("No module named 'plotly'")
    return Path(package.origin).parent / "package_data" / "plotly.min.js"


def live_page() -> bytes:
    names = ("plotly.min.js", *LIVE_SCRIPTS)
    scripts = "".join(f'<script src="static/{name}"></script>' for name in names)
    return _page("modetrack", f"{POLICY}; script-src 'self'; connect-src 'self'", scripts.encode())


def report_page(title: str, content: Json) -> bytes:
    # With no "<" in it, the users' text cannot end the script element.
    text = json.dumps(content, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    ours = b"".join((STATIC / name).read_bytes() for name in REPORT_SCRIPTS)
    scripts = b'<script type="application/json" id="content">%b</script>' % text.encode()
    scripts += b"<script>%b</script><script>%b</script>" % (plotly_script().read_bytes(), ours)
    return _page(title, f"{POLICY}; script-src 'unsafe-inline'", scripts)


def _page(title: str, policy: str, scripts: bytes) -> bytes:
    page = (STATIC / "page.html").read_text("utf-8")
    style = (STATIC / "style.css").read_text("utf-8")
    filled = page.format(title=html.escape(title), policy=policy, style=style)
    return filled.encode(errors="replace") + scripts
