// The report: the dashboard's panels, filled once from the JSON in the page.
"use strict";

const report = JSON.parse($("content").textContent);
const DATES = report.epoch_s == null ? RECORD_CLOCK : dateClock(report.epoch_s);
const view = { clock: report.is_archive ? DATES : RECORD_CLOCK, focus: null, range: null, drag: "zoom" };

function showSettings({ settings, latest }) {
  const used = { ...settings, channels: latest.responses, force: latest.forces, context: latest.context };
  const { expert, modes, ...general } = used;
  const pins = Object.entries(expert).map(([key, value]) => [`expert.${key}`, value]);
  const fields = (mode) => Object.entries(mode).flatMap(([key, value]) => (value === null ? [] : `${key} ${value}`));
  const entries = [...Object.entries(general), ...pins, ...modes.map((mode) => ["modes", fields(mode)])];
  fill($("settings"), ...entries.map(([key, value]) => {
    const text = value === null ? "default" : [value].flat().join(", ") || "none";
    return element("div", {}, element("dt", {}, key), element("dd", {}, text));
  }));
  $("settings-card").hidden = false;
}

function drawReportTrend() {
  drawTrend(report.trend, report.history.events.filter(({ kind }) => kind === "alarm"), view, DATES);
}

function drawReport() {
  drawReportTrend();
  showTable(report.latest, view, "The whole record", "No mode was found in this record.");
  drawHistory(report.history, view);
  drawLatest(report.latest, view, report.modes_at_end);
}

function zoomTo(range) {
  view.range = range;
  drawHistory(report.history, view);
}

function showReport() {
  const { latest, history, notes, modes_omitted } = report;
  document.body.className = report.is_archive ? "report archive" : "report";
  $("connection").textContent = report.epoch_s == null ? "Report" : "Report · dates in UTC";
  $("stream").hidden = false;
  $("facts").textContent = [...layoutFacts(latest), duration(history.end_s)].join(" · ");
  const omission = modes_omitted ? [`${count(modes_omitted)} briefer modes are only in tracks.csv.`] : [];
  fill($("notes"), ...[...notes, ...omission].map((note) => element("li", {}, note)));
  const more = report.problems_omitted ? [`${counted(report.problems_omitted, "more file")} could not be used: see events.csv.`] : [];
  showLatest(latest, view, [...report.problems, ...more].map((problem) => banner("warn", problem)));
  showEvents(history.events, history.events_omitted, history.tracks, view.clock);
  showSettings(report);
  onRangeDragged(view.clock, zoomTo);
  for (const id of TIME_PLOTS) $(id).on("plotly_doubleclick", () => zoomTo(null));
  onTrendChanged(drawReportTrend);
  onViewChanged(view, drawReport);
  drawReport();
}

showReport();
