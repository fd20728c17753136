import json
import pickle
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from made_results import errors, modal_table, modes, spectrum, trend
from modetrack.correlation.comparison import Comparison
from modetrack.geometry.structure import Geometry, Sensor
from modetrack.replay.comparing import write_comparison
from modetrack.replay.evidence import Rejections
from modetrack.replay.feeding import Job
from modetrack.replay.index import write_index
from modetrack.replay.modal_table import HEADINGS, terminal_cells
from modetrack.replay.summary import Summary
from modetrack.results import Event, Prediction
from modetrack.settings import StreamSettings
from modetrack.stage import Layout
from modetrack.web.findings import Findings, Notice
from modetrack.web.report import Report

MARKUP = '</script><b>x</b><a href="#y">%{y}</a>&amp;'
LONG = "Main span, north girder, vertical, at the third cross beam"
LAYOUT = Layout(50.0, ("dead", LONG, MARKUP), units=((MARKUP, "<i>g</i>"),))
HZ = [5.5, *range(9, 22)]
TABLE = modal_table(HZ, [[np.nan, 1, 0.1 * n - 0.6 + 0.1j] for n in range(14)], LAYOUT.responses)
TABLE.modes[0] = replace(TABLE.modes[0], name=MARKUP)
SENSORS = {name: Sensor(n, (0, 0, 1)) for n, name in enumerate(LAYOUT.responses)}
GEOMETRY = Geometry("g", np.array([[0, 0, 0], [1, 0, 0], [2, 1, 0]]), [(0, 1), (1, 2)], SENSORS)
DESKTOP, PHONE = {"width": 1280, "height": 720}, {"width": 360, "height": 740}


def content(path):
    return json.loads(re.search(r'id="content">(.*?)</script>', path.read_text())[1])


def traces(page, plot):
    return page.evaluate("id => document.getElementById(id).data", plot)


@pytest.fixture(scope="module")
def opened(shared_page, tmp_path_factory):
    report, rejections = Report(MARKUP, StreamSettings(band_hz=(2, 15))), Rejections()
    for second in map(float, [*range(40), *range(60, 100)]):
        fields = {"name": MARKUP, "compensated_hz": 5.5, "amplitude": 1 + second}
        results = [replace(modes(second, 5 + second / 100, *HZ[1:], **fields), rpm=second // 20)]
        results += [
            spectrum(second, 5.0, reason=MARKUP),
            errors(second, 0.1 + second / 200, MARKUP),
        ]
        results += [trend(second, 5.1, text=MARKUP, name=MARKUP, compensated_hz=5.5)]
        report.add(LAYOUT, results)
        rejections.add(results)
    wave = np.sin(np.arange(60.0)).reshape(20, 3) * [np.nan, 1, 1]
    prediction = Prediction(99.0, 99.4, 50.0, LAYOUT.responses, wave, 2 * wave)
    report.add(LAYOUT, [prediction, Event(70.0, 100.0, "alarm", MARKUP, mode=1)])
    report.add(LAYOUT, [Event(1.0, 100.0, "sensor_fault", "dead", channel="dead")])
    values = {"frequency_hz": list(range(2, 25)), "db": [[0] * 23], "channels": 3}
    evidence = {"singular_values": values, "file": MARKUP, "rejected": rejections.describe([])}
    notices = [Notice("bad", "Strong shaking", MARKUP, [MARKUP])]
    path = tmp_path_factory.mktemp("report") / "report.html"
    report.write(path, Findings(TABLE, "record", notices, [MARKUP], [MARKUP], evidence, GEOMETRY))
    shared_page.goto(path.as_uri())
    return shared_page


def test_a_report_draws_every_plot_and_shows_users_text_as_text(opened):
    page = opened
    assert page.input_value("#channel") != "dead"
    page.select_option("#channel", MARKUP)
    assert page.title() == MARKUP
    parts = "name alarms notes verdict table sensors events rejected trend structure evidence-key"
    for part in parts.split():
        expect(page.locator(f"#{part}")).to_contain_text(MARKUP)
    expect(page.locator("#shapes-key span")).to_have_text(["1 dead", f"2 {LONG}", f"3 {MARKUP}"])
    expect(page.locator("#prediction")).to_contain_text("Response (<i>g</i>)")
    expect(page.locator("#settings")).to_contain_text("band_hz2, 15")
    assert page.locator("main a, [data-empty], article[hidden]").count() == 0
    assert page.locator("#tracks .heatmaplayer image").count() == 1
    assert traces(page, "prediction")[0]["y"][0] == pytest.approx(2 * np.sin(2), abs=1e-3)
    page.evaluate("Plotly.Fx.hover('damping', [{curveNumber: 0, pointNumber: 5}])")
    expect(page.locator("#damping .hoverlayer")).to_contain_text(MARKUP)
    drawn = [trace["y"][0] for trace in traces(page, "trend")]
    assert drawn == pytest.approx([5.1, 5.5, 5.1 * 0.995, 5.1 * 1.005])
    points = page.locator("#trend [class^=shapelayer] path").first.get_attribute("d")
    assert len(set(points.split("Z")[:-1])) == 80
    page.select_option("#against", label=f"Against {MARKUP}")
    expect(page.locator("#trend .xtitle")).to_have_text(MARKUP)
    assert traces(page, "trend")[0]["x"][:8] == [0, 1, 2, 3, 4, 5, 6, 0]


def test_the_evidence_the_mac_and_the_campbell_diagram_show_their_figures(opened):
    *_, rejected, marked = traces(opened, "evidence")
    assert (rejected["x"], marked["x"]) == ([20], HZ)
    expect(opened.locator("#mac td").nth(1)).to_have_text(".99")
    first = traces(opened, "campbell")[-14]
    assert (first["x"], first["y"]) == ([0, 1, 3, 4], [5.095, 5.295, 5.695, 5.895])
    expect(opened.locator("#sensors tr", has_text=MARKUP)).to_contain_text("35 %")  # the last is 60


def test_shapes_move_on_the_structure_and_a_dead_sensor_is_marked_as_missing(opened):
    expect(opened.locator("#shapes .annotation")).to_have_text("missing")
    assert traces(opened, "shapes")[0]["y"][0] is None
    figure = opened.locator("#structure figure").first
    expect(figure.locator(".missing")).to_have_text("dead: missing")
    figure.scroll_into_view_if_needed()
    line = figure.locator(".lines")
    expect(line).not_to_have_attribute("d", line.get_attribute("d"))
    opened.click("#motion")
    assert (still := line.get_attribute("d")).count("L") == 1
    figure.drag_to(opened.locator("#structure figure").nth(1))
    assert line.get_attribute("d") != still


def test_a_phone_shows_what_is_wrong_then_the_terminals_table_then_whether_it_changed(opened):
    opened.set_viewport_size(PHONE)
    opened.wait_for_function("() => document.documentElement.scrollWidth == 360")
    tops = [
        opened.locator(f"#{part}").bounding_box()["y"] for part in ("alarms", "table", "verdict")
    ]
    assert tops == sorted(tops)
    first = opened.locator("article").first
    expect(first.locator("th")).to_have_text([*HEADINGS, "Complexity (%)"])
    expect(first.locator("td").first).to_have_text(f"{MARKUP} Alarm")
    printed = [cell for mode in TABLE.modes for cell in terminal_cells(mode)[1:]]
    assert printed[:3] == ["5.5000 ± 0.0039", "2.00 ± 0.20", "5.4000 to 5.6000"]
    expect(first.locator("td:not(:first-child, :last-child)")).to_have_text(printed)
    assert opened.locator("#table").evaluate("table => table.scrollWidth == table.clientWidth")
    opened.set_viewport_size(DESKTOP)


def test_a_dark_desktop_gets_a_dark_page_and_a4_paper_a_light_and_whole_one(opened):
    opened.emulate_media(color_scheme="dark")
    opened.wait_for_function("() => $('tracks').layout.paper_bgcolor == '#151e2e'")
    expect(opened.locator("body")).to_have_css("background-color", "rgb(13, 20, 32)")
    opened.evaluate("""addEventListener('beforeprint', () => window.onPaper = {
        colour: $('tracks').layout.paper_bgcolor,
        right: Math.max(...[...document.querySelectorAll('.main-svg, table, .legend *')]
            .map((node) => node.getBoundingClientRect().right)),
    })""")
    assert b"/MediaBox [0 0 594.9" in opened.pdf(prefer_css_page_size=True)
    on_paper = opened.evaluate("onPaper")
    assert on_paper["colour"] == "#ffffff"
    assert 170 < on_paper["right"] / 96 * 25.4 < 210 - 2 * 12
    opened.emulate_media(color_scheme="light")


def test_each_mode_has_its_own_colour_and_a_copied_address_keeps_the_mode_and_zoom(opened):
    before = [trace["line"]["color"] for trace in traces(opened, "damping")]
    assert len(set(before)) == len(HZ)
    assert [trace["line"]["color"] for trace in traces(opened, "shapes")] == before
    opened.click("#table [data-mode='2']")
    opened.evaluate("void Plotly.relayout('tracks', {'xaxis.range[0]': 30, 'xaxis.range[1]': 65})")
    expect(opened).to_have_url(re.compile("range="))
    opened.reload()
    assert opened.evaluate("$('tracks').layout.xaxis.range") == [30, 65]
    (alone,) = traces(opened, "damping")
    assert alone["line"]["color"] == before[1]
    assert alone["x"][39:42] == [39, None, 60]
    assert set(traces(opened, "backbone")[0]["y"]) == {9}
    opened.click("#table [data-mode='2']")


def test_a_record_with_no_results_gives_a_report_that_says_so(page, tmp_path):
    Report("caf\udce9.csv", StreamSettings()).write(tmp_path / "report.html", Findings())
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#table")).to_have_text("No mode was found.")


def test_an_index_links_to_each_file_and_joins_their_modes_in_a_trend(page, tmp_path):
    work = []
    for name, hz in ((MARKUP[9:12], [5, 9]), ("b #2", [8.9]), ("c", [4.9, 8.8])):
        job = Job(name, (tmp_path / name,), tmp_path / name, StreamSettings(), None, None)
        work.append((job, Summary(name, table=modal_table(hz, [[1]] * len(hz)))))
    work[0][1].notices = [Notice("warn", "Gaps", "")]
    work[2][1].notices = [Notice("bad", "Alarm at 9 s", ""), Notice("warn", "Alarm at 1 s", "")]
    write_index(work, MARKUP, tmp_path)
    page.goto((tmp_path / "index.html").as_uri())
    expect(page.locator("#alarms .bad:first-child")).to_have_text(
        "Alarm: in 1 of 3 files, first in c."
    )
    expect(page.locator("#files a")).to_have_text(["<b>", "b #2", "c"])
    assert page.locator("#files a").nth(1).get_attribute("href") == "./b%20%232/report.html"
    assert [trace["y"] for trace in traces(page, "trend")[::3]] == [[9, 8.9, 8.8], [5, 4.9]]


def test_a_comparison_shows_each_change_both_shapes_and_the_cross_mac(page, tmp_path):
    fallen = [replace(mode, frequency_hz=0.97 * mode.frequency_hz) for mode in TABLE.modes[:2]]
    write_comparison(Comparison(TABLE, replace(TABLE, name=MARKUP, modes=fallen)), None, tmp_path)
    page.set_viewport_size(PHONE)
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("#name")).to_have_text(f"deck → {MARKUP}")
    expect(page.locator("#alarms")).to_contain_text("only deck has mode 3 at 10 Hz")
    expect(page.locator("#table b").first).to_have_text("-3.00 ± 0.10")
    assert page.locator("figure").first.locator(".lines").count() == 2
    assert page.locator("#mac td").count() == 2 * len(HZ)
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_long_record_keeps_size_and_memory_bounded_and_its_extremes_and_alarms(tmp_path):
    report, sizes, held = Report("long", StreamSettings()), [], []
    for second in map(float, range(1, 60_001)):
        results = [modes(second, 4.0 if second == 777 else 5.0), Event(second, second, "gap", "")]
        results += [Event(second, second, "alarm", "")] * (second == 30_000)
        report.add(LAYOUT, results + ([] if second % 40 else [spectrum(second, 5.0)]))
        if second % 30_000 == 0:
            report.write(tmp_path / "report.html", Findings())
            sizes.append(len(json.dumps(content(tmp_path / "report.html"))))
            held.append(len(pickle.dumps(report)))
    assert sizes[1] < 1.1 * sizes[0] < 1e6
    assert held[1] < 1.2 * held[0]
    history = content(tmp_path / "report.html")["history"]
    series = history["tracks"][0]["settled"]
    assert (sum(series["count"]), min(series["lowest"])) == (60_000, 4.0)
    assert "alarm" in {event["kind"] for event in history["events"]}
    assert np.diff([0, *history["spectrogram"]["time_s"], 60_000]).max() < 60_000 / 150


def test_writing_a_report_imports_neither_plotly_nor_a_server(tmp_path):
    script = (
        "import pathlib, sys; from modetrack.web.report import Findings, Report, StreamSettings\n"
        "Report('', StreamSettings()).write(pathlib.Path('report.html'), Findings())\n"
        "sys.exit(bool({'plotly', 'starlette'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 0
