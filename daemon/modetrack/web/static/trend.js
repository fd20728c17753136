// The trend: each mode's estimates, one a stretch, against the date or against the context.
"use strict";

const TREND_ROW_PX = 135;
const PAPER_PX = 860; // what an A4 page leaves for it
const MOST_TREND_ROWS = 12;
const FEWEST_STRETCHES = 2;

/** What the plot can have along its bottom: a label, and a mode's values for it. */
function trendAxes(trend, clock) {
  const of = (values) => (mode) => mode.stretch.map((i) => values[i]);
  return [
    { label: clock.label ?? (clock.axis.type === "date" ? "date" : "time"), x: of(trend.time_s.map(clock.toAxis)) },
    ...trend.context.map(({ channel, values }) => ({ label: channel, x: of(values) })),
    { label: "amplitude", x: (mode) => mode.amplitude },
  ];
}

/** A trace's points as one path. As markers each is an element, and four months of them take a second. */
function dots({ x, y, yaxis, marker }) {
  const path = y.map((hz, i) => (hz == null || x[i] == null ? "" : `M${`${x[i]}`.replace("T", "_")},${hz}Z`)).join("");
  return { type: "path", path, xref: "x", yref: yaxis, layer: "between", line: { color: marker.color, width: marker.size } };
}

function paddedRange(values) {
  const [low, high] = [quantile(values, 0), quantile(values, 1)];
  const margin = 0.015 * (high - low) || 1;
  return [low - margin, high + margin];
}

function trendTraces(mode, x, labels, isTime) {
  const color = colourOf(mode.mode);
  const compensated = mode.compensated_hz.some((hz) => hz != null);
  const text = mode.stretch.map((i) => labels[i]);
  const size = x.length > 600 ? 3 : 5;
  const points = (y, name, colour) => ({
    x, y, text, name, mode: "none", marker: { size, color: colour }, hoverlabel: { bgcolor: colour },
    hovertemplate: "%{y:.5g} Hz<br>%{text}",
  });
  const limit = (sign) => ({
    x,
    y: mode.limit_ratio.map((ratio, i) => ratio && mode.baseline_hz[i] * (1 + sign * ratio)),
    name: "Limit",
    mode: "lines",
    line: { color: THEME.soft, width: 0.8 },
    hovertemplate: "%{y:.5g} Hz",
  });
  return [
    points(mode.frequency_hz, "Measured", compensated ? THEME.edge : color),
    ...(compensated ? [points(mode.compensated_hz, "Compensated", color)] : []),
    ...(isTime ? [limit(-1), limit(1)] : []),
  ];
}

/** `alarms` are events, each of which gets a line in its mode's row. */
function drawTrend(trend, alarms, view) {
  const { focus, clock } = view;
  $("trend-card").hidden = !(trend?.stretches >= FEWEST_STRETCHES);
  if ($("trend-card").hidden) return;
  const axes = trendAxes(trend, clock);
  fill($("against"), ...axes.map(({ label }, i) => element("option", { value: i }, `Against ${label}`)));
  const against = axes.find(({ label }) => label === view.against) ?? axes[0];
  $("against").value = axes.indexOf(against);
  view.trendLabels = axes.map(({ label }) => label);
  const isTime = against === axes[0];
  const chosen = trend.modes.filter(({ mode }) => mode === focus);
  const all = chosen.length ? chosen : [...trend.modes].sort((a, b) => b.stretch.length - a.stretch.length);
  const middle = (mode) => quantile(mode.frequency_hz, 0.5);
  const modes = all.slice(0, MOST_TREND_ROWS).sort((a, b) => middle(b) - middle(a));
  const layout = { shapes: [], annotations: [], dragmode: dragging("zoom") };
  const labels = trend.time_s.map((time_s, i) => plain(`${clock.text(time_s)} ${trend.file[i] ?? ""}`));
  const traces = modes.flatMap((mode, row) => {
    const suffix = row ? row + 1 : "";
    const domain = [1 - (row + 1) / modes.length, 1 - (row + 0.16) / modes.length];
    // A frost must not flatten the compensated values, and a wide limit must not either.
    const shown = [...mode.frequency_hz, ...mode.compensated_hz];
    const limit = mode.limit_ratio.findLast((ratio) => ratio != null);
    const usual = 1.2 * (quantile(mode.limit_ratio, 0.5) ?? 0);
    if (isTime && usual) shown.push(...[-usual, usual].map((ratio) => mode.baseline_hz.at(-1) * (1 + ratio)));
    const [low, high] = [quantile(shown, 0), quantile(shown, 1)];
    const margin = 0.05 * (high - low) || 0.001 * high;
    layout[`yaxis${suffix}`] = { ...plainAxis(), domain, range: [low - margin, high + margin], title: titled("Hz"), fixedrange: false };
    layout.annotations.push({
      text: `<b>${plain(nameOf(mode))}</b>${limit ? ` · finds a lasting change of ${percent(limit)}` : ""}`,
      xref: "paper", yref: "paper", x: 0, y: domain[1], xanchor: "left", yanchor: "bottom", showarrow: false,
    });
    for (const alarm of isTime ? alarms.filter((event) => event.mode === mode.mode) : []) {
      const x = clock.toAxis(alarm.time_s);
      const line = { color: "#d5443e", width: 1.4 };
      layout.shapes.push({ type: "line", x0: x, x1: x, yref: "paper", y0: domain[0], y1: domain[1], line });
    }
    const own = trendTraces(mode, against.x(mode), labels, isTime);
    return own.map((trace) => ({ ...trace, yaxis: `y${suffix}` }));
  });
  const anchor = `y${modes.length > 1 ? modes.length : ""}`;
  layout.xaxis = { ...(isTime ? clock.axis : { type: "linear", title: titled(against.label) }), anchor, fixedrange: false };
  layout.xaxis.range = isTime ? (view.trendRange ?? paddedRange(trend.time_s)).map(clock.toAxis) : paddedRange(modes.flatMap(against.x));
  const hasAlarms = layout.shapes.length > 0;
  layout.shapes.unshift(...traces.filter(({ marker }) => marker).map(dots));
  layout.uirevision = `${against.label} ${modes.map(({ mode }) => mode)} ${$("trend").dataset.resets}`;
  $("trend").style.height = `${Math.min(50 + Math.max(TREND_ROW_PX * modes.length, 300), isPrinting() ? PAPER_PX : Infinity)}px`;
  draw("trend", traces, layout, "");
  const thinned = trend.time_s.length < trend.stretches;
  $("trend-key").textContent = [
    thinned ? `${count(trend.time_s.length)} of ${count(trend.stretches)} stretches are shown.` : clock.label ? "One point for each file." : "One point for each file, burst or hour.",
    traces.some(({ name }) => name === "Compensated") ? "Grey: measured. Colour: compensated, where the conditions are familiar." : "",
    isTime && modes.some((mode) => mode.limit_ratio.some(Boolean)) ? "Lines: the limits for a lasting change of one mode; single points may cross them." : "",
    hasAlarms ? "Red: alarm." : "",
    all.length > modes.length ? `The ${MOST_TREND_ROWS} most lasting modes are shown.` : "",
    isPrinting() ? "" : "Drag to zoom; double-click to reset.",
  ].join(" ");
}

const trendFrom = (address) => ({ against: address.text("against"), trendRange: address.range("trend") });
const trendInAddress = ({ against, trendRange }) => ({ against, trend: trendRange });

function onTrendChanged(view, redraw, save) {
  Plotly.newPlot($("trend"), [], {}, { displayModeBar: false });
  $("against").addEventListener("change", () => {
    const place = Number($("against").value);
    Object.assign(view, { against: place ? view.trendLabels[place] : null, trendRange: null });
    save();
    redraw();
  });
  $("trend").on("plotly_relayout", (change) => {
    const range = draggedRange(change);
    if (!range || $("against").selectedIndex) return;
    view.trendRange = range.map(view.clock.fromAxis);
    save();
  });
  $("trend").on("plotly_doubleclick", () => {
    $("trend").dataset.resets = performance.now();
    view.trendRange = null;
    save();
    redraw();
  });
}
