"""The page in a real browser, against a real daemon."""

import json
import re
import time
from contextlib import closing

import numpy as np
import pytest
from playwright.sync_api import expect

from daemon_process import Daemon
from made_results import START_S, modes, spectrum
from modetrack.results import Event
from modetrack.service.history import History
from modetrack_sources.simulated import ModalStructure

STREAM = "deck #1 <b>&"
CHANNELS = ["<script>", "<img src=x onerror=alert(1)>", "a3"]
CONFIG = """
[service]
silent_after_s = 3
[defaults]
baseline_s = 120
geometry = "geometry.csv"
modes = [{name = "<i>wing</i> torsion", near_hz = 5}]
"""
DAY_S = 86400


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("daemon")
    rows = [f"{channel},{x},z,{CHANNELS[0]}" for x, channel in enumerate(CHANNELS)]
    (folder / "geometry.csv").write_text("\n".join(["channel,x,direction,joined_to", *rows]))
    running = Daemon(folder, CONFIG)
    with closing(History(running.state, max_bytes=10**8)) as history:
        for time_s in np.arange(START_S - 40 * DAY_S, START_S + 1, 600).tolist():
            history.add("last year", [modes(time_s, 3.0), spectrum(time_s, 3.0)])
        history.add("last year", [Event(START_S - 20 * DAY_S, START_S, "alarm", "long ago", 1)])
        for time_s, detail in ((START_S, "on time"), (100.0, "clock unset")):
            history.add("reset", [modes(time_s, 3.0), Event(time_s, time_s, "gap", detail)])
    with running:
        yield running


def plotted_span_s(page):
    ends = page.evaluate("document.getElementById('tracks').layout.xaxis.range")
    return np.diff(np.array(ends, dtype="datetime64[s]")).astype(float).item()


def test_the_page_follows_a_stream_through_an_alarm_a_fault_a_silence_and_a_restart(daemon, page):
    structure = ModalStructure([lambda t: np.where(t < 200, 5.0, 4.5), 11.0], channels=3)
    torsion = page.locator(".tile:not(.lost)", has_text="<i>wing</i> torsion")
    page.goto(f"{daemon.url}/#streams")
    with daemon.publisher(STREAM, rate_hz=50, channels=CHANNELS) as publisher:

        def keep_sending_until(locator, scale=1.0):
            """In real time, lest the stream fall silent while the browser catches up."""

            def seen():
                publisher.send(structure.record(0.2).samples * scale)
                time.sleep(0.2)
                return locator.count()

            daemon.wait_for(seen)

        publisher.send(structure.record(160).samples)
        keep_sending_until(page.locator(".row", has_text=STREAM).filter(has_text="torsion"))
        page.click(f".row:has-text({json.dumps(STREAM)})")
        keep_sending_until(torsion.locator(".value", has_text=re.compile(r"^(4\.9|5\.0)")))
        keep_sending_until(page.locator("#stream:not(:has([data-empty])) #tracks image"))
        keep_sending_until(page.locator("#structure figure", has_text="<i>wing</i> torsion"))
        expect(page.locator("#name")).to_have_text(STREAM)
        for part in ("sensors", "shapes-card", "channel"):
            expect(page.locator(f"#{part}")).to_contain_text("<script>")
        assert page.locator("main script, main img").count() == 0

        publisher.send(structure.record(120).samples)
        keep_sending_until(torsion.locator(".value", has_text=re.compile(r"^4\.[45]")))
        expect(page.locator("#health")).to_have_text("Alarm")
        expect(page.locator("#alarms")).to_contain_text("<i>wing</i> torsion")
        publisher.send(structure.record(20).samples * [0, 1, 1])
        fault = page.locator("#sensors tr", has_text="<script>").locator(".warn")
        keep_sending_until(fault, scale=[0, 1, 1])

    expect(page.locator("#stream.stale #alarms")).to_contain_text("No samples for")
    assert daemon.stop() == 0
    expect(page.locator("body.offline #connection")).to_have_text("Reconnecting…")
    daemon.start()
    expect(page.locator("body:not(.offline) #connection")).to_contain_text("Connected")
    expect(page.locator("#events")).to_contain_text("Alarm")
    page.click("text=All streams")
    health = page.locator(".row.stale", has_text=STREAM).locator(".health")
    expect(health).to_have_text(re.compile(r"Alarmsince 2\d\d\d-.*no samples for \d+"))
    expect(health).to_have_css("filter", "none")


def test_a_name_waits_for_its_mode_which_enters_the_table_and_is_held_in_a_lull(daemon, page):
    structure, reader = ModalStructure([5.0], channels=3), daemon.subscribe("modes/mast/")
    hiss = 0.05 * np.random.default_rng(0).normal(size=(3000, 3))

    def latest():
        return json.loads(daemon.get("/api/latest?stream=mast")[1])

    with daemon.publisher("mast", rate_hz=50, channels=CHANNELS) as publisher:
        publisher.send(hiss[:10])
        (waiting,) = daemon.wait_for(lambda: latest().get("unattached_names"))
        assert (waiting["name"], waiting["near_hz"]) == ("<i>wing</i> torsion", 5)
        page.goto(f"{daemon.url}/#stream=mast")
        expect(page.locator("#alarms")).to_contain_text("<i>wing</i> torsion is not attached")

        publisher.send(samples := structure.record(60).samples)
        expect(page.locator("#table")).to_contain_text(re.compile(r"torsion (4\.9|5\.0)\d+ ±"))
        expect(page.locator("#alarms")).not_to_contain_text("not attached")
        (row,), (live,) = latest()["table"]["modes"], latest()["modes"]
        assert (row["mode"], len(row["shape"]["real"])) == (live["mode"], 3)
        assert row["amplitude"] == pytest.approx(samples.std(axis=0).max(), rel=0.5)

        sent = 10 + len(samples)
        for second in np.split(hiss * samples.std(), 60):
            publisher.send(second)
            sent += len(second)
            daemon.wait_for(lambda n=sent: daemon.metric("samples_total", stream="mast") == n)
            if daemon.metric("mode_held", stream="mast"):
                break
        expect(page.locator(".tile.held")).to_contain_text("Held")
        daemon.wait_for(lambda: any(m["held"] for r in reader.read() for m in r["modes"]))
    on_the_wire = [m for result in reader.read() for m in result["modes"] if m["name"]]
    assert max(mode["amplitude"] for mode in on_the_wire) > row["amplitude"] / 2


def test_the_page_pans_back_through_a_month_and_returns(daemon, page):
    page.goto(f"{daemon.url}/#stream=last+year")
    expect(page.locator("#events")).to_have_text("No events in this range.")
    page.click("text=Month")
    # 09:00 UTC, in the browser's zone.
    expect(page.locator("#events")).to_contain_text("2026-12-26 14:30:00AlarmMode 1: long ago")
    assert plotted_span_s(page) == 31 * DAY_S
    page.click("#spans >> text=Week")
    expect(page.locator("#events")).to_have_text("No events in this range.")

    box = page.locator("#tracks .nsewdrag").bounding_box()
    with page.expect_response(re.compile("start=")) as answer:
        page.mouse.move(box["x"] + box["width"] / 4, box["y"] + 50)
        page.mouse.down()
        page.mouse.move(box["x"] + 3 * box["width"] / 4, box["y"] + 50, steps=3)
        page.mouse.up()
    assert answer.value.json()["end_s"] == pytest.approx(START_S - 3.5 * DAY_S, abs=3600)
    expect(page.locator("#follow")).to_have_attribute("aria-pressed", "false")

    page.fill("#day", "2026-12-24")
    page.click(".tile")
    page.reload()
    expect(page.locator("#events")).to_contain_text("long ago")
    expect(page.locator(".tile")).to_have_attribute("aria-pressed", "true")
    expect(page.locator("#day")).to_have_value("2026-12-24")
    assert plotted_span_s(page) == 7 * DAY_S
    with page.expect_response(re.compile("span=")):
        page.click("#follow")


def test_the_arrows_cross_the_years_that_a_wrong_clock_has_left_empty(daemon, page):
    page.goto(f"{daemon.url}/#stream=reset")
    for arrow, detail in ((None, "on time"), ("#earlier", "clock unset"), ("#later", "on time")):
        if arrow:
            page.click(arrow)
        expect(page.locator("#events")).to_contain_text(detail)


def test_the_page_fits_a_phone_and_leads_with_strong_shaking(daemon, page):
    page.set_viewport_size({"width": 360, "height": 740})
    for address, ready in (("streams", "a.row"), ("stream=last+year", ".tile")):
        page.goto(f"{daemon.url}/#{address}")
        expect(page.locator(ready).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360

    def with_shaking(route):
        event = {"time_s": START_S, "mode": None, "detail": "for 30 s"}
        shaking = [event | {"modes": [event | {"mode": 1, "detail": "fell by 20 %"}]}]
        route.fulfill(json=route.fetch().json() | {"shaking": shaking})

    page.route("**/api/latest*", with_shaking)
    told = re.compile("^Strong shaking at .*for 30 sMode 1: fell by 20 %$")
    expect(page.locator("#alarms p").first).to_have_text(told)
    page.unroute_all(behavior="ignoreErrors")


def test_the_page_works_behind_a_token(tmp_path, page):
    (tmp_path / "token").write_text("a-token-of-good-length-0123456789")
    (tmp_path / "token").chmod(0o600)
    with Daemon(tmp_path, '[security]\nhttp_token_file = "token"') as guarded:
        assert guarded.get("/api/streams")[0] == 401
        page.goto(guarded.url.replace("//", "//me:a-token-of-good-length-0123456789@"))
        expect(page.locator("#streams")).to_contain_text("No samples have arrived yet")


def test_the_api_answers_in_json_and_serves_only_its_own_scripts(daemon):
    status, text = daemon.get("/api/history?stream=last+year&span=3600")
    assert (status, json.loads(text)["tracks"][0]["settled"]["frequency_hz"]) == (200, [3] * 7)
    status, text = daemon.get("/api/latest?stream=nobody")
    assert status == 404
    assert "no stream 'nobody'" in json.loads(text)["error"]
    assert daemon.get("/static/page.html")[0] == 404
