// The index of files that were replayed each by itself.
"use strict";

const index = JSON.parse($("content").textContent);
const FILE_CLOCK = {
  ...RECORD_CLOCK,
  label: "the file's number",
  axis: { type: "linear", tickformat: "d", dtick: Math.ceil(index.files.length / 12), title: titled("File") },
  text: (number) => `${number}.`,
};
const view = { clock: index.is_dated ? dateClock(0) : FILE_CLOCK, focus: null, ...trendFrom(readAddress()) };

/** Each kind of finding once, with the tone of its weightiest. */
const kindsOf = (notices) => new Map([...Map.groupBy(notices, kindOf)].map(([kind, [first]]) => [kind, first.tone]));

function fileRow({ name, folder, time_s, modes, notices }) {
  const href = folder === null ? null : `./${encodeURIComponent(folder.toWellFormed())}/report.html`;
  return [
    whole(time_s === null ? "–" : view.clock.text(time_s)),
    href ? element("a", { href }, name) : name,
    element("span", { class: "chips" }, ...[...kindsOf(notices)].map(([title, tone]) => pill(tone, title)), !href && pill("bad", "Failed")),
    element("span", { class: "chips" }, ...modes.map((mode) => element("span", { class: "whole" }, dot(mode), significant(mode.frequency_hz, 4)))),
  ];
}

const recurring = index.trend.modes.filter(({ stretch }) => stretch.length > 1);
const drawIndexTrend = () => drawTrend(recurring.length ? { ...index.trend, modes: recurring } : null, [], view);
const findings = index.files.flatMap(({ name, notices }) => [...kindsOf(notices)].map(([title, tone]) => ({ name, title, tone })));
const flagged = [...Map.groupBy(findings, kindOf)].map(([title, found]) => ({
  tone: found.some(({ tone }) => tone === "bad") ? "bad" : "warn",
  title,
  text: `in ${count(found.length)} of ${counted(index.files.length, "file")}, first in ${found[0].name}.`,
})).sort((a, b) => (b.tone === "bad") - (a.tone === "bad"));

document.body.className = "report";
$("name").textContent = document.title;
$("connection").textContent = index.is_dated ? "Index · dates in UTC" : "Index";
showNotices($("alarms"), [...index.notices, ...flagged], "Every file was read, and none has an alarm or a faulty sensor.");
fill($("files"), table([index.is_dated ? "Start" : "Number", "File", "Findings", "Modes (Hz)"], index.files.map(fileRow)));
addEventListener("DOMContentLoaded", () => {
  onTrendChanged(view, drawIndexTrend, () => writeAddress(trendInAddress(view)));
  onLookChanged(drawIndexTrend);
  drawIndexTrend();
});
