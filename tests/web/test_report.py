import json
import re
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from playwright.sync_api import expect

from made_results import errors, modes, spectrum, table_mode, trend
from modetrack.replay.modal_table import HEADINGS, terminal_cells
from modetrack.results import Event, Prediction
from modetrack.settings import NamedMode, StreamSettings
from modetrack.stage import Layout
from modetrack.web.report import Report

MARKUP = '</script><b>x</b><a href="#y">%{y}</a>&amp;'
LAYOUT = Layout(50.0, ("deck", MARKUP), units=((MARKUP, "<i>g</i>"),))
TABLE = [table_mode(1, 5.5, MARKUP), table_mode(2, 9.0)]


def content(path):
    return json.loads(re.search(r'id="content">(.*?)</script>', path.read_text())[1])


def traces(page, plot):
    return page.evaluate("id => document.getElementById(id).data", plot)


@pytest.fixture
def report_url(tmp_path):
    report = Report(MARKUP, StreamSettings(band_hz=(2, 15)), [MARKUP])
    for second in map(float, [*range(40), *range(60, 100)]):
        results = [modes(second, 5 + second / 100, 9.0, name=MARKUP, compensated_hz=5.5)]
        results += [spectrum(second, 5.0, reason=MARKUP), errors(second, 0.2, MARKUP)]
        results += [trend(second, 5.1, text=MARKUP, name=MARKUP, compensated_hz=5.5)]
        report.add(LAYOUT, results)
    wave = np.sin(np.arange(40.0)).reshape(20, 2)
    prediction = Prediction(99.0, 99.4, 50.0, LAYOUT.responses, wave, 2 * wave)
    report.add(LAYOUT, [prediction, Event(70.0, 100.0, "alarm", MARKUP, mode=1)])
    report.write(tmp_path / "report.html", TABLE, [NamedMode(name=MARKUP, near_hz=20)])
    return (tmp_path / "report.html").as_uri()


def test_a_report_draws_every_plot_and_shows_users_text_as_text(page, report_url):
    page.goto(report_url)
    page.select_option("#channel", MARKUP)
    assert page.title() == MARKUP
    for part in ("name", "alarms", "table", "sensors", "events", "rejected", "trend"):
        expect(page.locator(f"#{part}")).to_contain_text(MARKUP)
    expect(page.locator("#shapes")).to_contain_text(MARKUP[:17])
    expect(page.locator("#prediction")).to_contain_text("Response (<i>g</i>)")
    expect(page.locator("#settings")).to_contain_text("band_hz2, 15")
    assert page.locator("main a, [data-empty]").count() == 0
    assert page.locator("#tracks .heatmaplayer image").count() == 1
    assert traces(page, "prediction")[0]["y"][0] == pytest.approx(2 * np.sin(1), abs=1e-3)
    page.evaluate("Plotly.Fx.hover('damping', [{curveNumber: 0, pointNumber: 5}])")
    expect(page.locator("#damping .hoverlayer")).to_contain_text(MARKUP)
    drawn = [trace["y"][0] for trace in traces(page, "trend")]
    assert drawn == pytest.approx([5.1, 5.5, 5.1 * 0.995, 5.1 * 1.005])
    page.select_option("#against", label=f"Against {MARKUP}")
    expect(page.locator("#trend .xtitle")).to_have_text(MARKUP)
    assert traces(page, "trend")[0]["x"][:8] == [0, 1, 2, 3, 4, 5, 6, 0]


def test_a_report_opens_with_the_table_that_the_terminal_prints(page, report_url):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(report_url)
    first = page.locator("article").first
    expect(first.locator("th")).to_have_text(list(HEADINGS))
    expect(first.locator("td:first-child")).to_have_text([f"{MARKUP} Alarm", "Mode 2"])
    printed = [cell for mode in TABLE for cell in terminal_cells(mode)[1:]]
    assert printed[:3] == ["5.5000 ± 0.0039", "2.00 ± 0.20", "5.4000 to 5.6000"]
    expect(first.locator("td:not(:first-child)")).to_have_text(printed)
    expect(page.locator("#alarms")).to_contain_text(f"{MARKUP} is not attached to any mode near 20")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator("#table").evaluate("table => table.scrollWidth == table.clientWidth")


def test_a_mode_has_one_colour_and_its_line_breaks_at_a_gap(page, report_url):
    page.goto(report_url)
    before = [trace["line"]["color"] for trace in traces(page, "damping")]
    assert len(set(before)) == 2
    assert [trace["line"]["color"] for trace in traces(page, "shapes")] == before
    page.click("#table [data-mode='2']")
    (alone,) = traces(page, "damping")
    assert alone["line"]["color"] == before[1]
    assert alone["x"][39:42] == [39, None, 60]


def test_a_record_with_no_results_gives_a_report_that_says_so(page, tmp_path):
    Report("caf\udce9.csv", StreamSettings()).write(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#table")).to_have_text("No mode was found in this record.")


def test_a_long_record_keeps_size_and_memory_bounded_and_its_extremes_and_alarms(tmp_path):
    report, sizes, held = Report("long", StreamSettings()), [], []
    tracemalloc.start()
    for second in map(float, range(1, 60_001)):
        results = [modes(second, 4.0 if second == 777 else 5.0), Event(second, second, "gap", "")]
        results += [Event(second, second, "alarm", "")] * (second == 30_000)
        report.add(LAYOUT, results + ([] if second % 40 else [spectrum(second, 5.0)]))
        if second % 30_000 == 0:
            report.write(tmp_path / "report.html")
            sizes.append(len(json.dumps(content(tmp_path / "report.html"))))
            held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] < 1.1 * sizes[0] < 1e6
    assert held[1] < 1.2 * held[0]
    history = content(tmp_path / "report.html")["history"]
    series = history["tracks"][0]["settled"]
    assert (sum(series["count"]), min(series["lowest"])) == (60_000, 4.0)
    assert "alarm" in {event["kind"] for event in history["events"]}
    assert np.diff([0, *history["spectrogram"]["time_s"], 60_000]).max() < 60_000 / 150


def test_writing_a_report_imports_neither_plotly_nor_a_server(tmp_path):
    script = (
        "import pathlib, sys; from modetrack.web.report import Report, StreamSettings\n"
        "Report('', StreamSettings()).write(pathlib.Path('report.html'))\n"
        "sys.exit(bool({'plotly', 'starlette'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 0
