// The parts of a stream's page that are text: mode tiles, alarms, sensors, poles and events.
"use strict";

const EVENT_TONES = {
  alarm: "bad",
  alarm_updated: "bad",
  bad_file: "warn",
  alarm_cleared: "good",
  sensor_fault: "warn",
  sensor_recovered: "good",
  mode_found: "good",
  mode_lost: "warn",
  gap: "warn",
};

function tile(mode, { value, beside, lines, alarmed, lost }, focus) {
  const attributes = {
    class: `tile${alarmed ? " alarmed" : ""}${lost ? " lost" : ""}${mode.held ? " held" : ""}`,
    style: `--colour:${colourOf(mode.mode)}`,
    "data-mode": mode.mode,
    "aria-pressed": focus === mode.mode,
  };
  const held = mode.held && pill("quiet", "Held");
  return element(
    "button", attributes,
    element("span", { class: "label" }, dot(mode), nameOf(mode), alarmed && pill("bad", "Alarm"), held),
    element("span", { class: "value" }, significant(value, 4), element("small", {}, ` ${beside}`)),
    ...lines.map((text) => text && element("small", {}, text)),
  );
}

/** Redraw for a new channel, width or focus. A click on a mode gives the focus or takes it away. */
function onViewChanged(view, redraw) {
  for (const panel of [$("modes"), $("table")]) {
    panel.addEventListener("click", ({ target }) => {
      const chosen = target.closest("[data-mode]");
      if (!chosen) return;
      const mode = Number(chosen.dataset.mode);
      view.focus = view.focus === mode ? null : mode;
      redraw();
      panel.querySelector(`[data-mode="${mode}"]`)?.focus();
    });
  }
  $("channel").addEventListener("change", redraw);
  let width = innerWidth; // a phone's height changes as it scrolls
  addEventListener("resize", () => width !== (width = innerWidth) && redraw());
}

const isAlarmed = (latest, mode) => latest.alarms.some((alarm) => alarm.mode === mode.mode);
const byFrequency = (a, b) => a.frequency_hz - b.frequency_hz;
const inFocus = (modes, { focus }) => modes.filter(({ mode }) => focus == null || mode === focus);

function layoutFacts({ rate_hz, responses }) {
  if (!rate_hz) return [];
  return [`${counted(responses.length, "sensor")} at ${Number(rate_hz.toPrecision(6))}\u00a0Hz`];
}

/** An event's detail, led by the mode or channel that it concerns unless it names that itself. */
function eventText(event, modes) {
  const mode = event.mode != null && (modes.find((m) => m.mode === event.mode) ?? event);
  const subject = mode ? nameOf(mode) : event.channel;
  const named = !subject || ` ${event.detail} `.toLowerCase().includes(` ${subject.toLowerCase()} `);
  return element("span", {}, mode && dot(mode), named ? "" : `${subject}: `, event.detail);
}

function showEvents(events, omitted, modes, clock) {
  const rows = [...events].reverse().map((event) => [
    whole(clock.text(event.time_s)),
    pill(EVENT_TONES[event.kind] ?? "quiet", sentence(event.kind)),
    eventText(event, modes),
  ]);
  const parts = [rows.length ? table(["Time", "Kind", "Detail"], rows) : empty("No events in this range.")];
  if (omitted) parts.push(element("small", {}, `${count(omitted)} more are not shown. The CSV has them all.`));
  fill($("events"), ...parts);
}

function showSensors({ responses, forces, context, faults, errors }) {
  const roles = [[responses, ""], [forces, "force"], [context, "context"]];
  const rows = roles.flatMap(([channels, role]) => channels.map((channel) => {
    const fault = faults.find((event) => event.channel === channel);
    const error = errors?.channels.find((each) => each.channel === channel);
    return [
      element("span", {}, channel, role && element("small", {}, ` ${role}`)),
      fault ? pill("warn", sentence(fault.detail.match(/^\w+/)?.[0] ?? "fault")) : pill("good", "OK"),
      whole(percent(error?.relative_error)),
      whole(percent(error?.expected_error)),
    ];
  }));
  const headings = ["Channel", "State", "Error", "Expected"];
  fill($("sensors"), rows.length ? table(headings, rows) : empty("No samples have arrived."));
}

function showRejected(spectrum) {
  const rows = [...(spectrum?.rejected ?? [])].sort(byFrequency).map((pole) => [
    whole(hertz(pole.frequency_hz)),
    whole(percent(pole.damping_ratio)),
    pole.reason,
  ]);
  const none = spectrum ? "No pole was rejected." : "No spectrum yet.";
  const headings = ["Frequency", "Damping", "Why it is not a mode"];
  fill($("rejected"), rows.length ? table(headings, rows) : empty(none));
}

/** Everything on a stream's page that describes its newest moment, except the tiles. */
function showLatest(latest, view, notices) {
  const { clock } = view;
  const since = (tone, title) => (event) =>
    banner(tone, element("b", {}, `${title} at ${clock.text(event.time_s)}. `), eventText(event, latest.modes));
  $("name").textContent = latest.stream;
  fill(
    $("alarms"),
    ...latest.alarms.map(since("bad", "Alarm")),
    ...latest.faults.slice(0, 3).map(since("warn", "Sensor fault")),
    ...notices,
    ...latest.unattached_names.map(unattachedBanner),
  );
  const stored = (view.history?.errors ?? []).map(({ channel }) => channel);
  const channels = [...new Set([...latest.responses, ...stored])];
  fill($("channel"), ...channels.map((name) => element("option", { value: name }, name)));
  $("channel").hidden = channels.length < 2;
  showSensors(latest);
  showRejected(latest.spectrum);
}

function drawLatest(latest, view, modesNow = latest.modes) {
  drawShapes(inFocus(latest.modes, view), latest.responses);
  drawSpectrum(latest.spectrum, modesNow);
  drawPrediction(latest, view.clock);
}
