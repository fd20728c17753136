// The dashboard: asks the daemon again and again, so a lost connection mends by itself.
"use strict";

const SPANS = { "1 min": 60, "5 min": 300, Hour: 3600, Day: 86400, Week: 604800, Month: 2678400 };
const PATIENCE_MS = 8000;
const MOST_LOST_TILES = 4;
const NO_PICTURES = { channels: [], modes: [], mac: [], backbone: [], campbell: [] };

/** The stream that is open. With `end` null the plots follow the present. */
const view = {};

function openView() {
  const address = readAddress();
  const [stream, span] = [address.text("stream"), address.number("span")];
  const blank = { latest: null, history: null, trend: null, pictures: null, polled: [], range: null };
  const saved = { focus: address.number("mode"), end: address.number("end"), ...trendFrom(address) };
  Object.assign(view, { ...blank, ...saved, stream, span: span > 0 ? span : SPANS["5 min"], clock: WALL_CLOCK, drag: "pan" });
  document.title = stream === null ? "modetrack" : `${stream} · modetrack`;
  $("overview").hidden = $("stream").hidden = true;
  for (const id of TIME_PLOTS) draw(id, [], {}, "Loading…");
  askLatest();
  $("trend-card").hidden = true;
  document.body.classList.remove("archive");
  stage.camera = null;
  drawPictures(NO_PICTURES, view);
  askHistory();
  askTrend();
  askPictures();
}

function saveView() {
  const { stream, focus, span, end } = view;
  writeAddress({ stream, mode: focus, span, end, ...trendInAddress(view) });
}

/** Repeat `step`, which returns the pause that it wants. The function returned restarts it. */
function repeating(step) {
  let timer;
  let controller;
  return async function run() {
    clearTimeout(timer);
    controller?.abort();
    const own = (controller = new AbortController());
    const started = performance.now();
    let pause = 1000;
    try {
      if (!document.hidden) pause = await step(own.signal);
    } catch (error) {
      if (!own.signal.aborted) console.error(error);
    }
    // A slow daemon or browser is asked less often.
    const rest = Math.min(2 * (performance.now() - started), 5000);
    if (!own.signal.aborted) timer = setTimeout(run, Math.max(pause, rest));
  };
}

/** The daemon's answer, which has `error` if it refused, or null if it cannot be reached. */
async function ask(path, query, signal) {
  // Built on the origin, since fetch refuses an address that was opened with a password in it.
  const url = new URL(`api/${path}?${new URLSearchParams(query)}`, location.origin + location.pathname);
  try {
    const response = await fetch(url, { signal: AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]) });
    return response.status === 401 ? { error: "The token was refused. Reload the page." } : await response.json();
  } catch {
    signal.throwIfAborted();
    return null;
  }
}

const askLatest = repeating(async (signal) => {
  const { stream } = view;
  const answer = await (stream === null
    ? ask("streams", {}, signal)
    : ask("latest", { stream, channel: $("channel").value }, signal));
  showConnection(answer);
  if (!answer || answer.error) return 1000;
  if (stream !== null) {
    view.latest = answer;
    remember(answer);
    showStream();
    // Between readings of the history, the polled values keep a short range moving.
    const moving = view.end === null && view.history?.end_s - view.history?.start_s < SPANS.Hour / 2;
    if (moving && answer.time_s !== view.drawn_s && performance.now() - view.drawnAt > 900) showHistory();
    return 500;
  }
  if (!location.hash && answer.streams.length === 1) {
    location.replace(`#${new URLSearchParams({ stream: answer.streams[0].stream })}`);
  }
  $("overview").hidden = false;
  showOverview(answer);
  return 1000;
});

const askHistory = repeating(async (signal) => {
  const { stream, span, end } = view;
  if (stream === null) return 1000;
  const range = end === null ? { span } : { start: end - span, end };
  const answer = await ask("history", { stream, ...range }, signal);
  if (!answer) return 1000;
  view.history = answer.error ? withoutHistory() : answer;
  if (!view.latest) return 200;
  showHistory();
  const shown = view.history.end_s - view.history.start_s;
  return end === null ? Math.min(Math.max(1500, 15 * shown), 15000) : 10000;
});

const askTrend = repeating(async (signal) => {
  const { stream, latest, trend } = view;
  if (stream === null || !latest) return 200;
  // It changes seldom and may be large, so it is fetched only when there is news.
  const news = JSON.stringify([latest.trend_s, latest.alarms.length]);
  if (trend?.news === news) return 1000;
  const answer = await ask("trend", { stream }, signal);
  if (!answer || answer.error) return 3000;
  // The newest stretch reaches the disk a moment after it is announced.
  const isWhole = !(latest.trend_s > (answer.time_s.at(-1) ?? -Infinity) + 1e-2);
  view.trend = { ...answer, news: isWhole ? news : null };
  const isArchive = answer.file.at(-1) != null;
  if (document.body.classList.contains("archive") !== isArchive) {
    document.body.classList.toggle("archive", isArchive);
    if (isArchive && readAddress().number("span") === null) goTo(SPANS.Month, null);
  }
  showTrend();
  return isWhole ? 2000 : 5000;
});

const askPictures = repeating(async (signal) => {
  const { stream, latest, pictures } = view;
  if (stream === null || !latest) return 200;
  const news = JSON.stringify([latest.table?.time_s, latest.faults.length]);
  if (pictures?.news === news) return 500;
  const answer = await ask("modes", { stream }, signal);
  if (!answer || answer.error) return 3000;
  view.pictures = { ...answer, news };
  drawPictures(answer, view);
  return 1000;
});

function showTrend() {
  if (view.trend) drawTrend(view.trend, view.trend.alarms, view);
}

function withoutHistory() {
  const end_s = view.end ?? view.latest?.time_s ?? 0;
  return { start_s: end_s - view.span, end_s, tracks: [], errors: [], events: [] };
}

function showConnection(answer) {
  document.body.classList.toggle("offline", !answer || "error" in answer);
  $("connection").className = answer ? "" : "lost";
  $("connection").textContent = answer ? `Connected · ${WALL_CLOCK.zone}` : "Reconnecting…";
  const unreachable = "The daemon does not answer, so the values below are stale. Trying again.";
  const problems = answer ? answer.problems ?? [answer.error] : [unreachable];
  fill($("problems"), ...problems.map((text) => banner("warn", text)));
  if (!answer) fill($("health"), pill("quiet", "Unknown"));
}

/** Live values seen by this page carry the tracks on to the present, even when the disk is full. */
function remember({ modes_time_s, modes }) {
  if (modes_time_s === null || modes_time_s === view.polled.at(-1)?.time_s) return;
  view.polled = [...view.polled.slice(-1200), { time_s: modes_time_s, modes }];
}

function withPolled(stored) {
  const ahead = view.end === null ? Math.max(0, view.latest.time_s - stored.end_s) : 0;
  const end_s = stored.end_s + ahead;
  const history = { ...stored, end_s, start_s: Math.max(stored.start_s, end_s - view.span) };
  const tracks = new Map(structuredClone(history.tracks).map((track) => [track.mode, track]));
  for (const { time_s, modes } of view.polled) {
    if (time_s < history.start_s || time_s > history.end_s) continue;
    for (const mode of modes) {
      if (!tracks.has(mode.mode)) tracks.set(mode.mode, { mode: mode.mode, name: mode.name });
      const track = tracks.get(mode.mode);
      if (time_s <= (track.live ?? track.settled)?.last_s.at(-1)) continue;
      const { frequency_hz, frequency_std_hz, damping_ratio, compensated_hz } = mode;
      const point = { frequency_hz, frequency_std_hz, damping_ratio, compensated_hz, count: 1 };
      Object.assign(point, { first_s: time_s, last_s: time_s, lowest: frequency_hz, highest: frequency_hz });
      for (const [name, value] of Object.entries(point)) ((track.live ??= {})[name] ??= []).push(value);
    }
  }
  return { ...history, tracks: [...tracks.values()] };
}

function unattachedBanner({ name, near_hz, min_hz, max_hz }) {
  const limits = min_hz || max_hz ? ", so its limits guard nothing" : "";
  return banner("warn", element("b", {}, name), ` is not attached to any mode near ${near_hz}\u00a0Hz${limits}.`);
}

function showBanners(latest, { clock, pictures }) {
  const { status, modes } = latest;
  const since = (tone, title) => (event) =>
    banner(tone, element("b", {}, `${title} at ${clock.text(event.time_s)}. `), eventText(event, modes),
      ...(event.modes ?? []).map((own) => element("span", { class: "detail" }, eventText(own, modes))));
  const notices = [];
  if (status?.problem) notices.push(banner("bad", status.problem));
  if (!status) notices.push(banner("quiet", "This stream is not being sent. Its history is shown."));
  else if (status.silent) {
    notices.push(banner("warn", `No samples for ${duration(status.age_s)}, so the greyed values are stale.`));
  }
  const unplaced = pictures?.unplaced ?? [];
  if (unplaced.length) notices.push(banner("warn", `The geometry has no place for ${unplaced.join(", ")}.`));
  const isRecent = ({ time_s }) => !(latest.time_s - time_s > SPANS.Week);
  fill(
    $("alarms"),
    ...latest.shaking.filter(isRecent).map(since("bad", "Strong shaking")),
    ...latest.alarms.map(since("bad", "Alarm")),
    ...latest.faults.slice(0, 3).map(since("warn", "Sensor fault")),
    ...notices,
    ...latest.unattached_names.map(unattachedBanner),
  );
}

function showStream() {
  const { latest } = view;
  const { status } = latest;
  $("stream").hidden = false;
  $("stream").className = isStale(latest) ? "stale" : "";
  fill($("health"), healthPill(latest));
  const arrival = status?.samples == null ? [] : [
    counted(status.samples, "sample"),
    `${count(status.lost_samples ?? 0)} lost`,
    `lag\u00a0${(status.lag_s ?? 0).toFixed(2)}\u00a0s`,
  ];
  $("facts").textContent = [...layoutFacts(latest), ...arrival].join(" · ");
  showBanners(latest, view);
  showLatest(latest, view);
  showRejected(latest.spectrum?.rejected ?? [], latest.spectrum ? "No pole was rejected." : "No spectrum yet.");
  showTiles();
  const covered = latest.table?.span_s ? "Up to an hour" : "Since the daemon's start";
  const asOf = latest.table?.time_s == null ? "" : `${covered}, until ${view.clock.text(latest.table.time_s)}`;
  showTable(latest, view.pictures, view, asOf, status ? "No mode has been followed for long enough." : "The history keeps no table.");
  if (view.dragging) return;
  drawSpectrum(latest.spectrum, latest.modes);
  drawPrediction(latest, view.clock);
}

function showTiles() {
  const { latest, history, focus, clock } = view;
  const tiles = [...latest.modes].sort(byFrequency).map((mode) => tile(mode, {
    value: mode.frequency_hz,
    beside: `± ${significant(mode.frequency_std_hz && Z_95 * mode.frequency_std_hz, 2)}\u00a0Hz`,
    lines: [
      `Damping ${percent(mode.damping_ratio)}`,
      `Amplitude ${significant(mode.amplitude, 3)}`,
      mode.compensated_hz && `Compensated ${hertz(mode.compensated_hz)}`,
    ],
    alarmed: isAlarmed(latest, mode),
  }, focus));
  const lost = (history?.tracks ?? [])
    .filter((track) => !latest.modes.some(({ mode }) => mode === track.mode))
    .map((track) => ({ ...track, series: track.live ?? track.settled }))
    .sort((a, b) => b.series.last_s.at(-1) - a.series.last_s.at(-1))
    .filter((track, i) => i < MOST_LOST_TILES || track.mode === focus)
    .map((track) => tile(track, {
      value: track.series.frequency_hz.at(-1),
      beside: "Hz",
      lines: [`Not tracked now; as of ${clock.text(track.series.last_s.at(-1))}`],
      lost: true,
    }, focus));
  const all = [...tiles, ...lost];
  fill($("modes"), ...(all.length ? all : [empty("No mode is tracked yet.")]));
}

function showHistory() {
  const { latest, span, end } = view;
  for (const button of $("spans").children) button.ariaPressed = SPANS[button.textContent] === span;
  $("follow").ariaPressed = end === null;
  if (!view.history || !latest || view.dragging) return;
  Object.assign(view, { drawn_s: latest.time_s, drawnAt: performance.now() });
  const history = withPolled(view.history);
  if (![...history.tracks, ...latest.modes].some(({ mode }) => mode === view.focus)) view.focus = null;
  const stored = history.events.at(-1)?.time_s ?? -Infinity;
  const unstored = latest.events.filter(({ time_s }) =>
    time_s > stored + 1e-3 && time_s >= history.start_s && time_s <= (end ?? Infinity));
  history.events = [...history.events, ...unstored];
  if (document.activeElement !== $("day")) $("day").value = view.clock.text(history.start_s).slice(0, 10);
  drawHistory(history, view);
  showEvents(history.events, history.events_omitted, [...latest.modes, ...history.tracks], view.clock);
}

function goTo(span, end) {
  // After a clock was set back, the stream's present is not the latest time that is kept.
  const kept = view.history?.extent_s?.[1] ?? -Infinity;
  const present = view.latest?.time_s ?? kept;
  const last = kept > present + span ? kept : present;
  if (end !== null && end >= last) end = last > present ? last : null;
  Object.assign(view, { span, end, drawnAt: Infinity });
  saveView();
  askHistory();
}

/** Move by a share of the range, or across an empty stretch to whatever is kept beyond it. */
function shift(share) {
  if (!view.history) return;
  const { start_s, end_s, around_s: [before, after] = [] } = view.history;
  const end = (view.end ?? end_s) + share * (view.end === null ? end_s - start_s : view.span);
  if (share < 0) goTo(view.span, before != null && before < end - view.span ? before : end);
  else goTo(view.span, after > end ? after + view.span / 2 : end);
}

for (const [label, span] of Object.entries(SPANS)) {
  const button = $("spans").appendChild(element("button", {}, label));
  button.onclick = () => goTo(span, view.end);
}
$("earlier").onclick = () => shift(-0.5);
$("later").onclick = () => shift(0.5);
$("follow").onclick = () => goTo(view.span, null);
$("day").onchange = ({ target }) => {
  const span = Math.max(view.span, SPANS.Day);
  if (target.value && target.validity.valid) goTo(span, WALL_CLOCK.fromAxis(target.value) + span);
};
$("filter").oninput = askLatest;
$("channel").onchange = askLatest;
onViewChanged(view, () => {
  if (!view.latest) return;
  showStream();
  showHistory();
  showTrend();
  drawPictures(view.pictures ?? NO_PICTURES, view);
}, saveView);
onTrendChanged(view, showTrend, saveView);
onRangeDragged(WALL_CLOCK, ([start, end]) => goTo(end - start, end));
for (const id of TIME_PLOTS) $(id).addEventListener("pointerdown", () => (view.dragging = true));
for (const type of ["pointerup", "pointercancel", "blur"]) addEventListener(type, () => (view.dragging = false));
addEventListener("hashchange", openView);
document.addEventListener("visibilitychange", () => {
  askLatest();
  askHistory();
});
openView();
