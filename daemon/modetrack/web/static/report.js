// The report: the dashboard's panels, filled once from the JSON in the page.
"use strict";

const report = JSON.parse($("content").textContent);
const view = { clock: RECORD_CLOCK, focus: null, range: null, drag: "zoom" };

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

function drawReport() {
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
  document.body.className = "report";
  $("connection").textContent = "Report";
  $("stream").hidden = false;
  $("facts").textContent = [...layoutFacts(latest), duration(history.end_s)].join(" · ");
  const omission = modes_omitted ? [`${count(modes_omitted)} briefer modes are only in tracks.csv.`] : [];
  fill($("notes"), ...[...notes, ...omission].map((note) => element("li", {}, note)));
  showLatest(latest, view, []);
  showEvents(history.events, history.events_omitted, history.tracks, view.clock);
  showSettings(report);
  onRangeDragged(view.clock, zoomTo);
  for (const id of TIME_PLOTS) $(id).on("plotly_doubleclick", () => zoomTo(null));
  onViewChanged(view, drawReport);
  drawReport();
}

showReport();
