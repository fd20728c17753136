// The report: the dashboard's panels, filled once from the JSON in the page.
"use strict";

const report = JSON.parse($("content").textContent);
const view = { clock: report.epoch_s == null ? RECORD_CLOCK : dateClock(report.epoch_s), drag: "zoom" };
const SHOWN_NOTES = 4;

function showSettings({ settings, latest }) {
  const used = { ...settings, channels: latest.responses, force: latest.forces, context: latest.context };
  const { expert, modes, ...general } = used;
  const pins = Object.entries(expert).flatMap(([key, value]) => (value === null ? [] : [[`expert.${key}`, value]]));
  const fields = (mode) => Object.entries(mode).flatMap(([key, value]) => (value === null ? [] : `${key} ${value}`));
  const entries = [...Object.entries(general), ...pins, ...modes.map((mode) => ["modes", fields(mode)])];
  fill($("settings"), ...entries.map(([key, value]) => {
    const text = value === null ? "default" : [value].flat().join(", ") || "none";
    return element("div", { class: text.length > 60 ? "wide" : "" }, element("dt", {}, key), element("dd", {}, text));
  }));
  $("settings-card").hidden = false;
}

function drawReportTrend() {
  drawTrend(report.trend, report.history.events.filter(({ kind }) => kind === "alarm"), view);
}

function showReportTable() {
  const span = report.kind === "merged" ? "All set-ups" : "The whole record";
  showTable(report.latest, report.pictures, view, span, "No mode was found.");
}

function drawReport() {
  const { latest, history, pictures, evidence, kind } = report;
  showReportTable();
  drawPictures(pictures, view);
  if (kind === "merged") return;
  drawReportTrend();
  drawEvidence(evidence, pictures.modes, latest.responses);
  if (kind === "archive") return;
  drawHistory(history, view);
  drawPrediction(latest, view.clock);
}

function saveView() {
  writeAddress({ mode: view.focus, range: view.range, ...trendInAddress(view) });
}

function zoomTo(range) {
  view.range = range;
  saveView();
  drawHistory(report.history, view);
}

function openView() {
  const address = readAddress();
  const isKnown = report.pictures.modes.some(({ mode }) => mode === address.number("mode"));
  Object.assign(view, { focus: isKnown ? address.number("mode") : null, range: address.range("range"), ...trendFrom(address) });
  drawReport();
}

function showTop({ latest, history, notices, notes, verdict, pictures, epoch_s, kind, modes_omitted }) {
  $("connection").textContent = epoch_s == null ? "Report" : "Report · dates in UTC";
  const length = kind === "merged" ? [] : [duration(history.end_s)];
  const start = epoch_s == null ? [] : [`from ${view.clock.text(0)}`];
  $("facts").textContent = [...layoutFacts(latest), ...length, ...start].join(" · ");
  const allWell = kind === "merged" ? "Every set-up has every mode." : "No alarm, no faulty sensor, and no file or gap left out.";
  showNotices($("alarms"), notices, allWell);
  const omission = modes_omitted ? [`${count(modes_omitted)} briefer tracks are only in tracks.csv.`] : [];
  fill($("notes"), ...folded([...notes, ...omission].map((note) => element("span", {}, note)), SHOWN_NOTES));
  fill($("verdict"), ...verdict.map((sentence) => element("p", {}, sentence)));
  $("verdict-card").hidden = !verdict.length;
  document.body.classList.toggle("no-shapes", pictures.channels.length < 2 || !pictures.modes.length);
  document.body.classList.toggle("no-modes", !history.tracks.length);
  document.body.classList.toggle("no-predictions", !history.errors.length);
}

function showReport() {
  const { latest, history, pictures, evidence, kind } = report;
  document.body.className = `report ${kind}`;
  document.body.classList.toggle("embedded", window.name === "plots");
  $("stream").hidden = false;
  view.tabled = new Set(pictures.modes.map(({ mode }) => mode));
  showTop(report);
  showLatest(latest, view);
  $("sensors-span").textContent = history.errors.length ? "State at the end; errors over the whole record" : "At the end";
  showRejected(evidence.rejected ?? [], "No pole was rejected for long.");
  showEvents(history.events, history.events_omitted, history.tracks, view.clock);
  if (kind !== "merged") showSettings(report);
  showReportTable();
}

function startPlots({ latest, evidence, pictures, kind }) {
  if (kind === "record") {
    onRangeDragged(view.clock, zoomTo);
    for (const id of TIME_PLOTS) $(id).on("plotly_doubleclick", () => zoomTo(null));
  }
  draw("evidence", [], {}, "");
  $("evidence").on("plotly_doubleclick", () => drawEvidence(evidence, pictures.modes, latest.responses));
  onTrendChanged(view, drawReportTrend, saveView);
  onViewChanged(view, drawReport, saveView);
  addEventListener("hashchange", openView);
  openView();
}

showReport();
addEventListener("DOMContentLoaded", () => startPlots(report));
