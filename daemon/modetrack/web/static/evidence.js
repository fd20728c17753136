// Why to believe the table: the spectrum's singular values, with the modes and the rejected poles.
"use strict";

const BELOW_THE_MODES = 3; // times; the plot goes no lower

function drawEvidence({ singular_values, rejected, file }, modes, responses) {
  $("evidence-card").hidden = false;
  if (!singular_values?.frequency_hz.length) return draw("evidence", [], {}, "The record is too short for a spectrum.");
  const lowest = modes.length ? modes[0].frequency_hz / BELOW_THE_MODES : 0;
  const from = Math.max(0, singular_values.frequency_hz.findIndex((hz) => hz >= lowest));
  const [x, ...levels] = [singular_values.frequency_hz, ...singular_values.db].map((values) => values.slice(from));
  const marks = (poles, lift) => ({
    x: poles.map((pole) => pole.frequency_hz),
    y: poles.map(({ frequency_hz }) => {
      const place = x.findIndex((hz) => hz >= frequency_hz);
      return place < 0 ? null : lift + Math.max(...levels[0].slice(Math.max(0, place - 2), place + 2));
    }),
    cliponaxis: true,
    hovertemplate: "%{x:.4g} Hz: %{hovertext}<extra></extra>",
  });
  const curves = levels.map((y, i) => ({
    x, y, name: `Singular value ${i + 1}`, mode: "lines",
    line: { color: [THEME.ink, THEME.faint, THEME.edge][i], width: i ? 0.9 : 1.1 },
    hovertemplate: "%{x:.4g} Hz: %{y:.1f} dB",
  }));
  const colours = modes.map((mode) => colourOf(mode.mode));
  const traces = [
    ...curves.reverse(),
    {
      ...marks(rejected, 3),
      mode: "markers",
      hovertext: rejected.map((pole) => plain(pole.reason)),
      marker: { symbol: "x-thin", size: 7, line: { color: THEME.soft, width: 1.5 } },
    },
    {
      ...marks(modes, 2),
      mode: "markers+text",
      text: modes.map((mode) => `${mode.mode}`),
      hovertext: modes.map((mode) => plain(nameOf(mode))),
      textposition: "top center",
      textfont: { color: colours },
      marker: { symbol: "triangle-down", size: 9, color: colours },
    },
  ];
  const bottom = quantile(levels.findLast((y) => y.some((db) => db !== null)) ?? [], 0.02);
  const top = quantile(levels[0], 1);
  draw("evidence", traces, {
    xaxis: { ...frequencyAxis(x[0], x.at(-1)), fixedrange: false },
    yaxis: { title: titled("PSD (dB)"), range: [Math.max(bottom, top - 90) - 2, top + 8] },
    dragmode: dragging("zoom"),
  });
  const { channels } = singular_values;
  $("evidence-key").textContent = [
    "Taken from the samples by Welch's method, with no use of the tracker.",
    "A mode is a peak of the first curve, and close modes lift the second too.",
    "▼ a mode of the table.",
    rejected.length ? "× a rejected pole." : "",
    file ? `It is of one file, ${file}, so the weather may have moved the peaks.` : "",
    channels < responses.length ? `It uses ${channels} channels, evenly chosen.` : "",
  ].join(" ");
}
