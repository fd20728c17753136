// A MAC matrix, as a shaded table.
"use strict";

const MOST_MAC_FIGURES = 14; // with more columns, the figures would not fit

function drawMac(mac, rowModes, columnModes) {
  const isWide = columnModes.length > MOST_MAC_FIGURES;
  const heading = (mode) => element("th", { title: `${nameOf(mode)}, ${hertz(mode.frequency_hz)}` }, mode.mode);
  const cell = (value, row, column) => element(
    "td",
    { class: value > 0.55 ? "strong" : "", style: `--share:${100 * value}%`, title: `${row.mode} and ${column.mode}: ${value?.toFixed(3) ?? "none"}` },
    isWide ? "" : value?.toFixed(2).replace(/^0/, "").replace("1.00", "1") ?? "–",
  );
  const rows = rowModes.map((mode, i) =>
    element("tr", {}, heading(mode), ...columnModes.map((other, j) => cell(mac[i][j], mode, other))));
  const top = element("tr", {}, element("th", {}), ...columnModes.map(heading));
  fill($("mac"), element("table", { style: `--columns:${columnModes.length + 1}` }, top, ...rows));
}
