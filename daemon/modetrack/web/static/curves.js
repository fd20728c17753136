// The modes against what moves them: their own amplitude, and a shaft's speed.
"use strict";

const FEWEST_VALUES = 3; // in a point
const ORDERS = [1, 2, 3, 4, 6, 9, 12];

const filled = (curve, name) => curve[name].filter((_, i) => curve.values[i] >= FEWEST_VALUES);

function curveTrace(curve, x, y, hovertemplate) {
  const most = Math.max(...curve.values);
  return {
    x,
    y,
    text: filled(curve, "frequency_hz").map(hertz),
    name: plain(nameOf(curve)),
    mode: "lines+markers",
    line: { color: colourOf(curve.mode), width: 1.3 },
    marker: { size: filled(curve, "values").map((values) => 3 + 5 * Math.sqrt(values / most)), opacity: 1, line: { width: 0 } },
    hovertemplate,
  };
}

function drawBackbone(all) {
  const curves = all.filter((curve) => filled(curve, "values").length > 1);
  $("backbone-card").hidden = !curves.length;
  if (!curves.length) return;
  const isAlone = curves.length === 1;
  const frequencies = curves.map((curve) => {
    const usual = curve.frequency_hz[curve.values.indexOf(Math.max(...curve.values))];
    const y = filled(curve, "frequency_hz").map((hz) => (isAlone ? hz : 100 * (hz / usual - 1)));
    return curveTrace(curve, filled(curve, "amplitude"), y, "%{text} at %{x:.3g}");
  });
  const dampings = curves.map((curve) =>
    curveTrace(curve, filled(curve, "amplitude"), filled(curve, "damping_ratio").map((ratio) => 100 * ratio), "%{y:.3g} % at %{x:.3g}"));
  const amplitudes = frequencies.flatMap(({ x }) => x);
  const xaxis = () => wideAxis("Amplitude (RMS)", Math.min(...amplitudes) / 1.1, 1.1 * Math.max(...amplitudes));
  draw("backbone", frequencies, { xaxis: xaxis(), yaxis: { title: titled(isAlone ? "Frequency (Hz)" : "Frequency, change (%)") } });
  draw("backbone-damping", dampings, { xaxis: xaxis(), yaxis: { title: titled("Damping (%)"), rangemode: "tozero" } });
}

function drawCampbell(all) {
  const curves = all.filter((curve) => filled(curve, "values").length);
  $("campbell-card").hidden = !curves.length;
  if (!curves.length) return;
  const modes = curves.map((curve) => curveTrace(curve, filled(curve, "rpm"), filled(curve, "frequency_hz"), "%{text} at %{x:.4g} rpm"));
  const fastest = 1.05 * Math.max(...modes.flatMap(({ x }) => x)) || 1;
  const highest = 1.15 * Math.max(...modes.flatMap(({ y }) => y));
  const ends = ORDERS.map((order) => {
    const x = Math.min(fastest, (60 * highest) / order);
    return { order, x, y: (order * x) / 60 };
  });
  const line = { color: THEME.soft, width: 0.8, dash: "dot" };
  draw("campbell", [...ends.map(({ order, x, y }) => ({ x: [0, x], y: [0, y], name: `${order}×`, mode: "lines", line, hoverinfo: "skip" })), ...modes], {
    xaxis: { title: titled("Shaft speed (rpm)"), range: [-0.02 * fastest, fastest] },
    yaxis: { title: titled("Frequency (Hz)"), range: [0, highest] },
    annotations: ends.map(({ order, x, y }) =>
      ({ x, y, text: `${order}×`, showarrow: false, xanchor: "right", yanchor: x < fastest ? "top" : "bottom" })),
  });
}
