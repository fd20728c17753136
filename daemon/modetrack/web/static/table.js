// The modal table.
"use strict";

const TABLE_HEADINGS = ["Mode", "Frequency (Hz)", "Damping (%)", "Range (Hz)", "Seen (%)", "Amplitude"];

/** On a narrow page, a cell breaks between its two halves. */
const halves = (first, second) => element("span", {}, whole(first), " ", whole(second));

function withInterval(value, std, digits, scale = 1) {
  return halves(significant(value && scale * value, digits), `± ${significant(std && scale * Z_95 * std, 2)}`);
}

function tableRow(mode, latest, focus, complexity) {
  return [
    modeButton(mode, focus, isAlarmed(latest, mode) && pill("bad", "Alarm")),
    withInterval(mode.frequency_hz, mode.frequency_std_hz, 5),
    withInterval(mode.damping_ratio, mode.damping_std, 3, 100),
    halves(significant(mode.lowest_hz, 5), `to ${significant(mode.highest_hz, 5)}`),
    whole((100 * mode.seen).toFixed(0)),
    whole(significant(mode.amplitude, 3)),
    ...(complexity === undefined ? [] : [whole(complexity === null ? "–" : (100 * complexity).toFixed(0))]),
  ];
}

function showTable(latest, pictures, { focus }, span, none) {
  const hasShapes = pictures?.channels.length > 1;
  const complexity = ({ mode }) => (hasShapes ? pictures.modes.find((m) => m.mode === mode)?.complexity ?? null : undefined);
  const rows = (latest.table?.modes ?? []).map((mode) => tableRow(mode, latest, focus, complexity(mode)));
  $("table-span").textContent = span;
  $("table-key").hidden = !rows.length;
  fill($("table"), rows.length ? table([...TABLE_HEADINGS, ...(hasShapes ? ["Complexity (%)"] : [])], rows) : empty(none));
}
