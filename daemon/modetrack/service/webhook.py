"""Post alarms and lasting faults to a web address, from a thread so that tracking never waits."""

import base64
import hashlib
import html
import json
import threading
import time
import urllib.error
import urllib.request
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from urllib.parse import unquote, urlsplit

from modetrack.results import Event, Result
from modetrack.service.logs import log
from modetrack_sources.days import DAY_S

URGENT = frozenset({"alarm", "alarm_cleared", "shaking"})
# Each fault, and the event that ends it. One is posted only if it lasts, and its end only then.
FAULTS = {
    "stream_silent": "stream_resumed",
    "stream_error": "stream_recovered",
    "samples_unused": "stream_recovered",
    "sensor_fault": "sensor_recovered",
}
LASTING_S = 120.0
TIMEOUT_S = 10.0
FIRST_WAIT_S, LONGEST_WAIT_S, GIVE_UP_S = 1.0, 300.0, DAY_S
WORTH_RETRYING = frozenset({408, 425, 429, *range(500, 600)})
MOST_WAITING = 10_000
CLOSING_S = 2.0
OUTCOMES = ("delivered", "retried", "dropped")


@dataclass(frozen=True, slots=True, eq=False)
class _Post:
    stream: str
    event: Event
    due_s: float


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow with an empty GET, and report success."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class Webhook:
    """Posts in order. The address may hold a secret, so no message or log has any part of it."""

    def __init__(self) -> None:
        self.outcomes: Counter[str] = Counter()
        self._url: str | None = None
        self._waiting: list[_Post] = []
        self._faults: dict[tuple[str, str, str | None], _Post] = {}  # by stream, end and channel
        self._changed = threading.Condition()
        self._wait_s = self._retry_s = 0.0
        self._closed = False
        threading.Thread(target=self._keep_posting, name="webhook", daemon=True).start()

    def direct(self, url: str | None) -> None:
        """A new address gets a greeting, which shows at once whether it works."""
        with self._changed:
            if url == self._url:
                return
            self._url, self._wait_s, self._retry_s = url, 0.0, 0.0
            if url is None:
                self._waiting, self._faults = [], {}
            else:
                now_s, detail = time.time(), "alarms will be posted here"
                self._add("", Event(now_s, now_s, "webhook_ready", detail))

    def tell(self, stream: str, results: Sequence[Result]) -> None:
        if self._url is None:
            return
        for event in (result for result in results if isinstance(result, Event)):
            if event.kind == "shaking" and event.mode is not None:
                continue  # the stream's own event sums these up
            key = stream, FAULTS.get(event.kind, event.kind), event.channel
            with self._changed:
                if event.kind in URGENT:
                    self._add(stream, event)
                elif event.kind in FAULTS:
                    if key not in self._faults:
                        self._faults[key] = self._add(stream, event, LASTING_S)
                elif fault := self._faults.pop(key, None):
                    if fault.due_s <= time.monotonic():
                        self._add(stream, event)
                    else:
                        self._remove(fault)

    def forget(self, stream: str) -> None:
        self._faults = {key: post for key, post in self._faults.items() if key[0] != stream}

    def close(self) -> None:
        with self._changed:
            self._retry_s = 0.0
            self._changed.notify_all()
            if not self._changed.wait_for(lambda: not self._due(), CLOSING_S):
                log.error("webhook_dropped", cause="the daemon is stopping")
            self._closed = True
            self._changed.notify_all()

    def _add(self, stream: str, event: Event, after_s: float = 0.0) -> _Post:
        post = _Post(stream, event, time.monotonic() + after_s)
        self._waiting.append(post)
        if len(self._waiting) > MOST_WAITING:
            lesser = (each for each in self._waiting if each.event.kind not in URGENT)
            self._remove(next(lesser, self._waiting[0]))
            self.outcomes["dropped"] += 1
        self._changed.notify_all()
        return post

    def _remove(self, post: _Post) -> None:
        if post in self._waiting:
            self._waiting.remove(post)

    def _due(self) -> _Post | None:
        now_s = time.monotonic()
        return next((post for post in self._waiting if post.due_s <= now_s), None)

    def _keep_posting(self) -> None:
        while True:
            with self._changed:
                if self._closed:
                    return
                url, post = self._url, self._due() if time.monotonic() >= self._retry_s else None
                if not (url and post):
                    self._changed.wait(FIRST_WAIT_S if self._waiting else None)
                    continue
            cause, may_pass = _deliver(url, _body(post.stream, post.event))
            with self._changed:
                outcome = self._conclude(post, cause, may_pass=may_pass or url != self._url)
            if cause:
                write = log.warning if outcome == "retried" else log.error
                write(f"webhook_{outcome}", cause=cause, stream=post.stream, kind=post.event.kind)

    def _conclude(self, post: _Post, cause: str | None, *, may_pass: bool) -> str:
        now_s = time.monotonic()
        if cause and may_pass and now_s - post.due_s < GIVE_UP_S:
            self._wait_s = min(max(2 * self._wait_s, FIRST_WAIT_S), LONGEST_WAIT_S)
            outcome, self._retry_s = "retried", now_s + self._wait_s
        else:
            outcome, self._wait_s = "dropped" if cause else "delivered", 0.0
            self._remove(post)
        self.outcomes[outcome] += 1
        self._changed.notify_all()
        return outcome


def _body(stream: str, event: Event) -> bytes:
    identity = json.dumps([stream, event.kind, event.time_s, event.mode, event.channel])
    line = f"{stream or 'modetrack'}: {event.kind.replace('_', ' ')}: {event.detail}"
    fields = {
        "id": hashlib.sha256(identity.encode()).hexdigest()[:32],
        "stream": stream,
        "text": html.escape(line, quote=False),  # chat services take <...> for links and mentions
    }
    return json.dumps(fields | asdict(event)).encode()


def _deliver(url: str, body: bytes) -> tuple[str | None, bool]:
    """Why it failed, if it did, and whether that may pass."""
    parts, headers = urlsplit(url), {"Content-Type": "application/json", "User-Agent": "modetrack"}
    login, _, host = parts.netloc.rpartition("@")
    if login:
        headers["Authorization"] = f"Basic {base64.b64encode(unquote(login).encode()).decode()}"
    try:
        request = urllib.request.Request(parts._replace(netloc=host).geturl(), body, headers)
        urllib.request.build_opener(_NoRedirects).open(request, timeout=TIMEOUT_S).close()
    except urllib.error.HTTPError as error:
        error.close()
        return f"HTTP status {error.code}", error.code in WORTH_RETRYING
    except Exception as error:  # only by its type: its text may quote the address
        reason = error.reason if isinstance(error, urllib.error.URLError) else error
        return type(reason).__name__, True
    return None, False
