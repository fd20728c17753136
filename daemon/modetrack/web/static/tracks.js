// The plots over time: frequencies above the spectrogram, damping, and prediction error.
"use strict";

const TIME_PLOTS = ["tracks", "damping", "errors"];
const MOST_ERROR_LINES = 6;
const SLOWEST_POLL_S = 8; // a slow browser sees live values this far apart

/** A series' points, in runs that no line should join. */
function runsOf(series, joined_s = 0) {
  if (!series) return [];
  const columns = Object.keys(series).filter((name) => Array.isArray(series[name]));
  const points = series.first_s.map((first, i) => {
    const point = { time_s: (first + series.last_s[i]) / 2 };
    for (const name of columns) point[name] = series[name][i];
    return point;
  });
  const longest = Math.max(joined_s, longestStep(points.map((point) => point.time_s)));
  const runs = [];
  points.forEach((point, i) => {
    if (!i || point.first_s - points[i - 1].last_s > longest) runs.push([]);
    runs.at(-1).push(point);
  });
  return runs;
}

/** The live line takes over where the settled one ends. */
function inRuns(track) {
  const [settled, live] = [runsOf(track.settled), runsOf(track.live, SLOWEST_POLL_S)];
  const last = settled.at(-1)?.at(-1);
  if (live[0]?.[0].first_s - last?.last_s < longestStep(track.live?.first_s ?? [])) live[0].unshift(last);
  return { ...track, settled, live };
}

/** Values come at an uneven rate, so only a step well beyond the usual longer ones is a gap. */
function longestStep(times) {
  const steps = times.slice(1).map((time, i) => time - times[i]);
  return Math.max(1.5, 4 * (quantile(steps, steps.length < 20 ? 0.4 : 0.9) ?? 0));
}

function line(runs, value, clock, style) {
  const along = (read) => runs.flatMap((run) => [...run.map((point) => read(point, run)), null]);
  const alone = runs.some((run) => run.length === 1);
  return {
    x: along((point) => clock.toAxis(point.time_s)),
    y: along(value),
    mode: alone ? "lines+markers" : "lines",
    marker: { size: alone ? along((_, run) => (run.length === 1 ? 4 : 0)) : 0, line: { width: 0 } },
    ...style,
  };
}

// Where values were merged into one point, the band reaches their extremes.
const bandLow = (p) => Math.min(p.frequency_hz - Z_95 * p.frequency_std_hz, p.lowest);
const bandHigh = (p) => Math.max(p.frequency_hz + Z_95 * p.frequency_std_hz, p.highest);

function band(runs, clock, fillcolor) {
  const outlines = runs.map((run) => [
    ...run.map((p) => ({ time_s: p.time_s, hz: bandHigh(p) })),
    ...run.map((p) => ({ time_s: p.time_s, hz: Math.max(bandLow(p), p.lowest / 2) })).reverse(),
  ]);
  const style = { mode: "none", fill: "toself", fillcolor, opacity: 0.19, hoverinfo: "skip" };
  return line(outlines, (point) => point.hz, clock, style);
}

function heatmap({ time_s, frequency_hz, psd_db }, [low, high], clock) {
  // Each spectrum stands until halfway to the next, but never across a gap.
  const longest = longestStep(time_s);
  const edges = [time_s[0] - longest / 8];
  const columns = [];
  time_s.forEach((time, i) => {
    const next = time_s[i + 1] ?? Infinity;
    // The older part of a range may come from a coarser rollup.
    const nearby = Math.min(time - time_s[i - 1] || Infinity, time_s[i + 2] - next || Infinity);
    const gap = next - time > Math.max(longest, nearby < Infinity ? 2 * nearby : 0);
    columns.push(psd_db[i]);
    edges.push(gap ? time + longest / 8 : (time + next) / 2);
    if (gap && next < Infinity) {
      columns.push(frequency_hz.map(() => null));
      edges.push(next - longest / 8);
    }
  });
  const inView = frequency_hz.flatMap((hz, i) => (hz > low / 1.1 && hz < high * 1.1 ? [i] : []));
  const levels = psd_db.flatMap((column) => inView.map((i) => column[i]));
  const zmax = quantile(levels, 0.998) ?? 0;
  return {
    type: "heatmap",
    x: edges.map(clock.toAxis),
    y: frequency_hz,
    z: columns,
    transpose: true,
    zmax,
    zmin: Math.min(zmax - 20, Math.max(zmax - 60, quantile(levels, 0.2) ?? 0)),
    colorscale: [[0, THEME.card], [0.5, THEME.grid], [1, THEME.shade]],
    showscale: false,
    hoverinfo: "skip",
  };
}

function frequencyRange(tracks, spectrogram, focused) {
  const points = tracks.flatMap((track) => [...track.settled, ...track.live].flat());
  if (!points.length) return [spectrogram?.frequency_hz[0] ?? 1, spectrogram?.frequency_hz.at(-1) ?? 2];
  // A newborn track's wide band must not flatten the rest.
  const values = points.flatMap((p) => [p.lowest, p.highest, p.compensated_hz]);
  const low = Math.min(quantile(values, 0), Math.max(quantile(points.map(bandLow), 0.05), 0) || Infinity);
  const high = Math.max(quantile(values, 1), quantile(points.map(bandHigh), 0.95));
  const margin = focused ? 1.001 * (high / low) ** 0.15 : 1.25;
  return [low / margin, high * margin];
}

function drawFrequencies(tracks, history, { clock, focus }, layout) {
  const range = frequencyRange(tracks, history.spectrogram, focus != null);
  const traces = history.spectrogram ? [heatmap(history.spectrogram, range, clock)] : [];
  let compensated = false;
  for (const track of tracks) {
    const { settled, live } = track;
    const { color } = track;
    const both = [...settled, ...live];
    const style = (line, suffix) => ({
      line: { color, ...line },
      name: plain(nameOf(track)) + suffix,
      hovertemplate: "%{y:.5g} Hz<br>%{x}",
    });
    traces.push(
      band(both, clock, color),
      line(settled, (p) => p.frequency_hz, clock, style({ width: 2 }, "")),
      line(live, (p) => p.frequency_hz, clock, style({ width: 1 }, ", live")),
    );
    if (both.some((run) => run.some((point) => point.compensated_hz != null))) {
      compensated = true;
      const dotted = style({ width: 1.6, dash: "dot" }, ", compensated");
      traces.push(line(both, (p) => p.compensated_hz, clock, dotted));
    }
  }
  const yaxis = { ...frequencyAxis(...range), showgrid: false };
  const xaxis = { ...layout.xaxis, showgrid: false, ticks: "outside", tickcolor: THEME.edge };
  draw("tracks", traces, { ...layout, xaxis, yaxis }, "Nothing was tracked in this range.");
  $("tracks-key").textContent = [
    "Thick line: settled.",
    tracks.some((track) => track.live.length) ? "Thin: live." : "",
    compensated ? "Dotted: compensated." : "",
    "Band: 95 % interval. Shade: PSD.",
    tracks.some((track) => track.color === THEME.faint) ? "Grey lines: fleeting tracks, which the table leaves out." : "",
    layout.shapes.length ? "Red: alarm." : "",
    isPrinting() ? "" : "Choose a mode to see it alone.",
    isPrinting() ? "" : { pan: "Drag to go back in time.", zoom: "Drag to zoom; double-click to reset." }[layout.dragmode],
  ].join(" ");
}

function drawDamping(tracks, { clock }, layout) {
  const inPercent = (p) => (p.damping_ratio == null ? null : 100 * p.damping_ratio);
  const traces = tracks.map((track) =>
    line([...track.settled, ...track.live], inPercent, clock, {
      name: plain(nameOf(track)),
      line: { color: track.color, width: 1.6 },
      hovertemplate: "%{y:.3g} %<br>%{x}",
    }));
  // A newborn track's first guess must not flatten the rest, but the newest value always shows.
  const tops = traces.map(({ y }) => Math.max(1.5 * quantile(y, 0.85) || 0, y.at(-2) ?? 0));
  const yaxis = { title: titled("% of critical"), range: [0, 1.1 * Math.max(...tops, 0.01)] };
  draw("damping", traces, { ...layout, yaxis }, "Nothing was tracked in this range.");
}

/** The chosen channel against what was expected of it, and the worst of the others faintly. */
function drawErrors(errors, { clock }, layout) {
  const chosen = errors.find(({ channel }) => channel === $("channel").value) ?? errors[0];
  const worst = (series) => quantile(series.relative_error, 1) ?? 0;
  const others = errors.filter((series) => series !== chosen).sort((a, b) => worst(b) - worst(a));
  const trace = (series, read, name, style) =>
    line(runsOf(series), (p) => (read(p) == null ? null : 100 * read(p)), clock, {
      name,
      hovertemplate: "%{y:.3g} %<br>%{x}",
      ...style,
    });
  const error = (p) => p.relative_error;
  const faint = { line: { color: THEME.edge, width: 1 }, showlegend: false };
  const traces = others.slice(0, MOST_ERROR_LINES).map((s) => trace(s, error, plain(s.channel), faint));
  if (chosen) {
    traces.push(
      trace(chosen, error, "Error", { line: { color: THEME.ink, width: 1.6 } }),
      trace(chosen, (p) => p.expected_error, "Expected", { line: { color: THEME.soft, width: 1.2, dash: "dash" } }),
    );
    if (chosen.novelty.some((novelty) => novelty > 1)) {
      const ringed = { mode: "markers", marker: { symbol: "circle-open", size: 7, color: "#c98a00" } };
      traces.push(trace(chosen, (p) => (p.novelty > 1 ? error(p) : null), "Unfamiliar input", ringed));
    }
  }
  const yaxis = { title: titled("% of response"), rangemode: "tozero" };
  $("errors-key").textContent = chosen ? `Of ${chosen.channel}.${others.length ? " Faint: the worst of the other channels." : ""}` : "";
  draw("errors", traces, { ...layout, yaxis, showlegend: true }, NO_PREDICTOR);
}

/** `view` holds the clock, the mode in focus, the drag action and, if zoomed, the range.
 * If it has `tabled`, the other modes are grey. */
function drawHistory(history, view) {
  const { clock, focus } = view;
  const tracks = history.tracks
    .filter((track) => focus == null || track.mode === focus)
    .map(inRuns)
    .map((track) => ({ ...track, color: view.tabled?.has(track.mode) === false ? THEME.faint : colourOf(track.mode) }));
  const range = (view.range ?? [history.start_s, history.end_s]).map(clock.toAxis);
  const marking = (concerns) => ({
    xaxis: { ...clock.axis, range: [...range], fixedrange: false },
    dragmode: dragging(view.drag),
    shapes: history.events.filter((event) => event.kind === "alarm" && concerns(event)).map((event) => {
      const x = clock.toAxis(event.time_s);
      const line = { color: "#d5443e", width: 1.2 };
      return { type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, line };
    }),
  });
  const ofTracks = (event) => tracks.some((track) => track.mode === event.mode);
  drawFrequencies(tracks, history, view, marking(ofTracks));
  drawDamping(tracks, view, marking(() => false));
  drawErrors(history.errors, view, marking((event) => event.mode == null));
}

/** Call `moved` with the range, in seconds, to which the user drags any plot over time. */
function onRangeDragged(clock, moved) {
  for (const id of TIME_PLOTS) {
    draw(id, [], {}, "");
    $(id).on("plotly_relayout", (change) => {
      const range = draggedRange(change);
      if (range) moved(range.map(clock.fromAxis));
    });
  }
}
