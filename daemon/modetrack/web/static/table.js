// The modal table, and the names in the settings that no mode has taken.
"use strict";

const TABLE_HEADINGS = ["Mode", "Frequency (Hz)", "Damping (%)", "Range (Hz)", "Seen (%)", "Amplitude"];

/** On a narrow page, a cell breaks between its two halves. */
const halves = (first, second) => element("span", {}, whole(first), " ", whole(second));

function withInterval(value, std, digits, scale = 1) {
  return halves(significant(value && scale * value, digits), `± ${significant(std && scale * Z_95 * std, 2)}`);
}

function tableRow(mode, latest, focus) {
  const attributes = { "data-mode": mode.mode, "aria-pressed": focus === mode.mode };
  return [
    element("button", attributes, dot(mode), nameOf(mode), " ", isAlarmed(latest, mode) && pill("bad", "Alarm")),
    withInterval(mode.frequency_hz, mode.frequency_std_hz, 5),
    withInterval(mode.damping_ratio, mode.damping_std, 3, 100),
    halves(significant(mode.lowest_hz, 5), `to ${significant(mode.highest_hz, 5)}`),
    whole((100 * mode.seen).toFixed(0)),
    whole(significant(mode.amplitude, 3)),
  ];
}

function showTable(latest, { focus }, span, none) {
  const rows = (latest.table?.modes ?? []).map((mode) => tableRow(mode, latest, focus));
  $("table-span").textContent = span;
  $("table-key").hidden = !rows.length;
  fill($("table"), rows.length ? table(TABLE_HEADINGS, rows) : empty(none));
}

function unattachedBanner({ name, near_hz, min_hz, max_hz }) {
  const limits = min_hz || max_hz ? ", so its limits guard nothing" : "";
  return banner("warn", element("b", {}, name), ` is not attached to any mode near ${near_hz}\u00a0Hz${limits}.`);
}
