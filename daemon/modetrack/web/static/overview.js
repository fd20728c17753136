// Every stream on one line, those that need attention first.
"use strict";

const isStale = ({ status }) => !status || status.silent || Boolean(status.problem);

// In order of urgency; a stream's health is the first that applies.
const HEALTHS = [
  ["bad", "Alarm", (stream) => stream.alarms?.length],
  ["bad", "Failed", (stream) => stream.status?.problem],
  ["warn", "Silent", (stream) => stream.status?.silent],
  ["warn", "Sensor fault", (stream) => stream.faults?.length],
  ["warn", "Overloaded", (stream) => stream.status?.slowdown > 1],
  ["warn", "Unfamiliar input", (stream) => stream.errors?.novelty > 1],
  ["quiet", "Searching", (stream) => stream.status && !stream.modes.length],
  ["good", "Tracking", (stream) => stream.status],
  ["quiet", "History only", () => true],
];
const urgencyOf = (stream) => HEALTHS.findIndex(([, , applies]) => applies(stream));
const healthPill = (stream) => pill(...HEALTHS[urgencyOf(stream)]);

function streamRow(stream) {
  const { status, modes = [], errors } = stream;
  const chips = [...modes].sort(byFrequency).map((mode) =>
    element("span", {}, dot(mode), mode.name && `${mode.name} `, whole(hertz(mode.frequency_hz)),
      mode.held && " (held)"));
  const worst = quantile((errors?.channels ?? []).map((error) => error.relative_error), 1);
  const raised_s = quantile((stream.alarms ?? []).map((alarm) => alarm.time_s), 0);
  const times = [
    raised_s !== undefined && `since ${WALL_CLOCK.text(raised_s).slice(0, -3)}`,
    raised_s !== undefined && status?.problem && "and has failed",
    status?.silent && `no samples for ${duration(status.age_s)}`,
  ].map((text) => text && element("small", {}, text));
  return element(
    "a",
    { class: `row${isStale(stream) ? " stale" : ""}`, href: `#${new URLSearchParams({ stream: stream.stream })}` },
    element("span", {}, element("b", {}, stream.stream), element("small", {}, ...layoutFacts(stream))),
    element("span", { class: "health" }, healthPill(stream), ...times),
    element("span", { class: "chips current" }, ...chips),
    element("span", { class: "current", "data-label": "Prediction error" }, percent(worst)),
    element("span", { "data-label": "Lost samples" }, status ? count(status.lost_samples ?? 0) : "–"),
  );
}

function showOverview({ streams, archived }) {
  const all = [...streams, ...archived.map((stream) => ({ stream }))];
  const tally = HEALTHS.flatMap(([tone, label], urgency) => {
    const number = all.filter((stream) => urgencyOf(stream) === urgency).length;
    return number ? [pill(tone, `${number} ${label.toLowerCase()}`)] : [];
  });
  fill($("tally"), ...tally);
  $("filter").hidden = all.length < 8;
  if (!all.length) {
    return fill($("streams"), empty("No samples have arrived yet. Start a sender, such as: modetrack send FILE"));
  }
  const wanted = $("filter").value.toLowerCase();
  const shown = all.filter(({ stream }) => stream.toLowerCase().includes(wanted));
  const headings = ["Stream", "Health", "Modes", "Prediction error", "Lost samples"];
  fill(
    $("streams"),
    element("div", { class: "row head" }, ...headings.map((text) => element("span", {}, text))),
    ...shown.sort((a, b) => urgencyOf(a) - urgencyOf(b)).map(streamRow),
  );
}
