// What all plots share, and the plots of one moment: spectrum and prediction.
"use strict";

const NO_PREDICTOR = "No predictions. They start once a predictor is learned, or at once with a model.";

/** Plotly reads tags, entities and %{fields} in the text it is given. */
const plain = (text) => text.replace(/[&<>%$]/g, (character) => `&#${character.charCodeAt(0)};`);
const titled = (text) => ({ text: plain(text), standoff: 6, font: { size: 11.5 } });
const plainAxis = () => ({ gridcolor: THEME.grid, linecolor: THEME.edge, zeroline: false, fixedrange: true });
/** On a touch screen a drag must scroll the page. */
const dragging = (action) => (matchMedia("(pointer: coarse)").matches ? false : action);

function draw(id, traces, layout, whenEmpty) {
  const node = $(id);
  if (traces.length) delete node.dataset.empty;
  else node.dataset.empty = whenEmpty;
  const shared = {
    margin: { l: 54, r: 10, t: layout.showlegend ? 26 : 10, b: 40 },
    font: { family: getComputedStyle(node).fontFamily, size: 11, color: THEME.soft },
    legend: { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom" },
    paper_bgcolor: THEME.card,
    plot_bgcolor: THEME.card,
    hoverlabel: { namelength: -1 },
    hovermode: "closest",
    showlegend: false,
    dragmode: false,
  };
  const axes = { xaxis: { ...plainAxis(), ...layout.xaxis }, yaxis: { ...plainAxis(), ...layout.yaxis } };
  const options = { displayModeBar: false, doubleClick: false, showTips: false };
  const size = { width: node.clientWidth || undefined, height: node.clientHeight || undefined };
  Plotly.react(node, traces, { ...shared, ...layout, ...axes, ...size }, options);
}

function draggedRange(change) {
  const range = [change["xaxis.range[0]"], change["xaxis.range[1]"]];
  return range.includes(undefined) ? null : range;
}

/** Logarithmic, with round ticks, when the range is wide. */
function wideAxis(label, low, high) {
  const title = titled(label);
  if (!(high > 5 * low)) return { title, type: "linear", range: [low, high], exponentformat: "e" };
  const range = [Math.log10(low), Math.log10(high)];
  const tickvals = [];
  for (let power = Math.floor(range[0]); power < range[1]; power++) {
    const steps = high > 500 * low ? [1] : high > 30 * low ? [1, 2, 5] : [1, 2, 3, 5, 7];
    tickvals.push(...steps.map((step) => Number(`${step}e${power}`)));
  }
  const ticktext = tickvals.map((value) => (value < 1e-3 ? value.toExponential() : String(value)));
  return { title, type: "log", range, tickvals, ticktext, tickangle: 0 };
}

const frequencyAxis = (low, high) => wideAxis("Frequency (Hz)", low, high);

function drawSpectrum(spectrum, modes) {
  const frequencies = spectrum?.frequency_hz ?? [];
  if (!frequencies.length) return draw("spectrum", [], {}, "No spectrum yet.");
  const levels = spectrum.psd.map((psd) => (psd > 0 ? 10 * Math.log10(psd) : null));
  const onCurve = (poles) => ({
    x: poles.map((pole) => pole.frequency_hz),
    y: poles.map((pole) => levels[frequencies.findIndex((hz) => hz >= pole.frequency_hz)]),
    mode: "markers",
    hovertemplate: "%{x:.4g} Hz: %{text}<extra></extra>",
  });
  const traces = [
    {
      x: frequencies,
      y: levels,
      mode: "lines",
      line: { color: THEME.ink, width: 1.3 },
      showlegend: false,
      hovertemplate: "%{x:.4g} Hz: %{y:.1f} dB<extra></extra>",
    },
    {
      ...onCurve(spectrum.rejected),
      name: "Rejected pole",
      text: spectrum.rejected.map((pole) => plain(pole.reason)),
      marker: { symbol: "x-thin", size: 7, line: { color: THEME.soft, width: 1.5 } },
    },
    {
      ...onCurve(modes),
      showlegend: false,
      text: modes.map((mode) => plain(nameOf(mode))),
      marker: { size: 9, color: modes.map((mode) => colourOf(mode.mode)) },
    },
  ];
  const xaxis = frequencyAxis(frequencies.find((hz) => hz > 0), frequencies.at(-1));
  draw("spectrum", traces, { xaxis, yaxis: { title: titled("PSD (dB)") }, showlegend: true });
}

/** More cycles than this would blur into a band. */
function startOfLastCycles(values, cycles = 25) {
  const middle = quantile(values, 0.5);
  const rises = values.flatMap((value, i) => (values[i - 1] < middle && value >= middle ? [i] : []));
  return rises.at(-cycles) ?? 0;
}

function drawPrediction({ prediction, units }, clock) {
  if (!prediction) return draw("prediction", [], {}, NO_PREDICTOR);
  const { channels, rate_hz, time_s } = prediction;
  const shown = channels.find(({ channel }) => channel === $("channel").value) ?? channels[0];
  if (shown.measured.every((value) => value === null)) return draw("prediction", [], {}, "This sensor is faulty. Choose another.");
  const from = startOfLastCycles(shown.measured);
  const [measured, predicted] = [shown.measured.slice(from), shown.predicted.slice(from)];
  const x = measured.map((_, i) => i / rate_hz);
  const traces = [
    { x, y: measured, name: "Measured", line: { color: THEME.faint, width: 2.4 } },
    { x, y: predicted, name: "Predicted", line: { color: THEME.ink, width: 1 } },
  ].map((trace) => ({ ...trace, mode: "lines", hovertemplate: "%{y:.4g}" }));
  const unit = Object.hasOwn(units, shown.channel) ? ` (${units[shown.channel]})` : "";
  draw("prediction", traces, {
    xaxis: { title: titled(`Seconds from ${clock.text(time_s + from / rate_hz)}`) },
    yaxis: { title: titled(`Response${unit}`), exponentformat: "e" },
    showlegend: true,
  });
}
