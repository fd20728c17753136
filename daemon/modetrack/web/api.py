"""The dashboard's routes and the read-only JSON API behind it."""

import json
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from modetrack.web.board import Board, Posting
from modetrack.web.page import LIVE_SCRIPTS, PLOTLY, live_page, script_path
from modetrack.web.timeline import Json, Timeline

if TYPE_CHECKING:
    from starlette.routing import BaseRoute

DEFAULT_SPAN_S = 300.0
FARTHEST_S = 1e12  # Unix seconds; a larger figure is in milliseconds

_dumps = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode
_ARCHIVED = Posting().detail() | {"status": None}


class Past(Protocol):
    """What the dashboard needs of the history. Its methods raise OSError if it cannot be read."""

    def streams(self) -> list[str]: ...

    def extent(self, stream: str) -> tuple[float, float] | None: ...

    def around(self, stream: str, start_s: float, end_s: float) -> list[float | None]: ...

    def timeline(self, stream: str, start_s: float, end_s: float) -> Timeline: ...

    def trend(self, stream: str, start_s: float, end_s: float) -> Json: ...


class Refusal(Exception):
    def __init__(self, status: int, text: str) -> None:
        super().__init__(text)
        self.status = status


class Api:
    """Each method takes a request's query and returns its answer."""

    def __init__(self, board: Board, past: Past) -> None:
        self._board, self._past = board, past

    def streams(self, query: dict[str, str]) -> Json:
        postings = self._board.streams()
        try:
            archived = sorted(set(self._past.streams()) - set(postings))
        except OSError:
            archived = []  # the live streams matter more, and `problems` gives the cause
        return {
            "streams": [{"stream": name} | postings[name].summary() for name in sorted(postings)],
            "archived": archived,
            "problems": self._board.problems,
        }

    def latest(self, query: dict[str, str]) -> Json:
        stream, posting = self._stream(query)
        detail = posting.detail(query.get("channel")) if posting else _ARCHIVED
        return {"stream": stream} | detail | {"problems": self._board.problems}

    def modes(self, query: dict[str, str]) -> Json:
        stream, posting = self._stream(query)
        return {"stream": stream} | (posting or Posting()).pictures()

    def history(self, query: dict[str, str]) -> Json:
        stream, posting = self._stream(query)
        start_s, end_s, span_s = (_seconds(query, key) for key in ("start", "end", "span"))
        extent = self._past.extent(stream)
        if end_s is None:
            # After a clock was set back, the stream's present is not its latest stored time.
            now_s = posting.summary()["time_s"] if posting else None
            end_s = now_s if now_s is not None else extent[1] if extent else start_s or 0.0
        if start_s is None:
            start_s = end_s - (DEFAULT_SPAN_S if span_s is None else span_s)
            if extent and start_s < extent[0] < end_s:
                start_s = extent[0]  # so that a young stream is shown in full detail
        if start_s >= end_s:
            raise Refusal(400, f"The range {start_s} to {end_s} is empty. Give an earlier start.")
        timeline = self._past.timeline(stream, start_s, end_s)
        around = self._past.around(stream, start_s, end_s)
        return {"stream": stream, "extent_s": extent, "around_s": around} | timeline.describe()

    def trend(self, query: dict[str, str]) -> Json:
        stream, _ = self._stream(query)
        start_s, end_s = _seconds(query, "start"), _seconds(query, "end")
        start_s, end_s = (
            -FARTHEST_S if start_s is None else start_s,
            FARTHEST_S if end_s is None else end_s,
        )
        if start_s >= end_s:
            raise Refusal(400, f"The range {start_s} to {end_s} is empty. Give an earlier start.")
        return {"stream": stream} | self._past.trend(stream, start_s, end_s)

    def _stream(self, query: dict[str, str]) -> tuple[str, Posting | None]:
        if "stream" not in query:
            raise Refusal(400, "Name a stream with ?stream=NAME. /api/streams lists them.")
        stream = query["stream"]
        posting = self._board.streams().get(stream)
        if posting is None and stream not in self._past.streams():
            raise Refusal(404, f"There is no stream {stream!r}. /api/streams lists them.")
        return stream, posting


def routes(board: Board, past: Past) -> list["BaseRoute"]:
    # Imported here, since `replay` loads this package for its report and serves nothing.
    from starlette.requests import Request
    from starlette.responses import FileResponse, HTMLResponse, Response
    from starlette.routing import Route

    api, page = Api(board, past), live_page()
    scripts = {name: script_path(name) for name in (PLOTLY, *LIVE_SCRIPTS)}

    def script(request: Request) -> Response:
        path = scripts.get(request.path_params["name"])
        return FileResponse(path) if path else Response(status_code=404)

    def answering(method: Callable[[dict[str, str]], Json], depth: int) -> "BaseRoute":
        def endpoint(request: Request) -> Response:
            try:
                status, answer = 200, method(dict(request.query_params))
            except Refusal as refusal:
                status, answer = refusal.status, {"error": str(refusal)}
            except OSError as error:
                status, answer = 503, {"error": str(error)}
            headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
            return Response(encoded(answer, depth), status, headers, "application/json")

        return Route(f"/api/{method.__name__}", endpoint)

    return [
        Route("/", lambda request: HTMLResponse(page)),
        Route("/static/{name}", script),
        answering(api.streams, depth=2),
        answering(api.latest, depth=4),
        answering(api.modes, depth=3),
        answering(api.history, depth=4),
        answering(api.trend, depth=4),
    ]


def encoded(value: object, depth: int) -> str:
    """JSON made in pieces, down to `depth`. The processing thread can run only between calls."""
    if depth and isinstance(value, dict):
        pairs = (f"{_dumps(key)}:{encoded(item, depth - 1)}" for key, item in value.items())
        return f"{{{','.join(pairs)}}}"
    if depth and isinstance(value, list) and value and isinstance(value[0], dict | list):
        return f"[{','.join(encoded(item, depth - 1) for item in value)}]"
    return _dumps(value)


def _seconds(query: dict[str, str], key: str) -> float | None:
    if key not in query:
        return None
    try:
        value = float(query[key])
    except ValueError:
        value = math.nan
    if not abs(value) < FARTHEST_S:
        raise Refusal(400, f"{key} is {query[key]!r}. Give seconds, such as 1800000000 or 3600.")
    return value
