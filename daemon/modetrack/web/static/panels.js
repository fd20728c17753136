// The parts of a stream's page that are text: mode tiles, alarms, sensors, poles and events.
"use strict";

const EVENT_TONES = {
  alarm: "bad",
  alarm_updated: "bad",
  shaking: "bad",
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

function modeButton(mode, focus, ...after) {
  return element("button", { "data-mode": mode.mode, "aria-pressed": focus === mode.mode }, dot(mode), nameOf(mode), " ", ...after);
}

/** Redraw for a new channel, look or focus. A click on a mode gives the focus or takes it away. */
function onViewChanged(view, redraw, save) {
  for (const panel of document.querySelectorAll("#modes, #table, .legend")) {
    panel.addEventListener("click", ({ target }) => {
      const chosen = target.closest("[data-mode]");
      if (!chosen) return;
      const mode = Number(chosen.dataset.mode);
      view.focus = view.focus === mode ? null : mode;
      save();
      redraw();
      panel.querySelector(`[data-mode="${mode}"]`)?.focus();
    });
  }
  $("channel").addEventListener("change", redraw);
  onLookChanged(redraw);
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

/** Over a whole record, each pole has the `share` of the time for which it was there. */
function showRejected(poles, none) {
  const hasShares = poles.some((pole) => "share" in pole);
  const rows = [...poles].sort(byFrequency).map((pole) => [
    whole(hertz(pole.frequency_hz)),
    whole(percent(pole.damping_ratio)),
    ...(hasShares ? [whole(percent(pole.share))] : []),
    pole.reason,
  ]);
  const headings = ["Frequency", "Damping", ...(hasShares ? ["Seen"] : []), "Why it is not a mode"];
  fill($("rejected"), rows.length ? table(headings, rows) : empty(none));
}

/** The name, the sensors, and the choice of a channel, which starts on one that works. */
function showLatest(latest, view) {
  $("name").textContent = latest.stream;
  const stored = (view.history?.errors ?? []).map(({ channel }) => channel);
  const channels = [...new Set([...latest.responses, ...stored])];
  const chosen = $("channel").value;
  fill($("channel"), ...channels.map((name) => element("option", { value: name }, name)));
  const sound = channels.find((name) => !latest.faults.some(({ channel }) => channel === name));
  if (!channels.includes(chosen) && sound !== undefined) $("channel").value = sound;
  $("channel").hidden = channels.length < 2;
  showSensors(latest);
}
