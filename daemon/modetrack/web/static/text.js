// Words, numbers, times and colours. Users' text only ever reaches the page as text nodes.
"use strict";

const $ = (id) => document.getElementById(id);

function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

/** Change only what differs, so that a click, the focus or a selection outlasts an update. */
function fill(parent, ...children) {
  children.forEach((child, i) => {
    const old = parent.childNodes[i];
    if (!old) parent.append(child);
    else if (old.isEqualNode(child)) return;
    else if (old.hasChildNodes() && old.cloneNode().isEqualNode(child.cloneNode())) {
      fill(old, ...child.childNodes);
    } else old.replaceWith(child);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

const pill = (tone, text) => element("span", { class: `pill ${tone}` }, text);
const whole = (text) => element("span", { class: "whole" }, text);
const empty = (text) => element("p", { class: "empty" }, text);
const banner = (tone, ...content) => element("p", { class: tone }, ...content);

function table(headings, rows) {
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  return element("table", {}, row("th", headings), ...rows.map((cells) => row("td", cells)));
}

// Red is kept for alarms.
const COLOURS = [
  "#8a5a3c", "#1668dc", "#e8730c", "#0a9a6c", "#9b45d4",
  "#d6338a", "#0aa0c0", "#8f9400", "#4338a8", "#c49000",
];
const colourOf = (mode) => COLOURS[mode % COLOURS.length];
const nameOf = (mode) => mode.name ?? `Mode ${mode.mode}`;
const dot = (mode) => element("i", { class: "dot", style: `--colour:${colourOf(mode.mode)}` });

const count = (value) => value.toLocaleString("en-US");
const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
const significant = (value, digits) =>
  value == null ? "–"
  : value >= 10 ** (digits - 1) ? value.toFixed(0)
  : value.toPrecision(digits);
const percent = (ratio) => (ratio == null ? "–" : `${significant(100 * ratio, 2)}\u00a0%`);
const hertz = (value) => `${significant(value, 4)}\u00a0Hz`;
const sentence = (kind) => kind[0].toUpperCase() + kind.slice(1).replaceAll("_", " ");

function duration(seconds) {
  const units = [[86400, "days"], [3600, "h"], [60, "min"]];
  const [size, unit] = units.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.round(seconds / size)}\u00a0${unit}`;
}

function quantile(values, share) {
  const sorted = values.filter((value) => value != null).sort((a, b) => a - b);
  return sorted[Math.round(share * (sorted.length - 1))];
}

/** A record's time: seconds from its first sample. */
const RECORD_CLOCK = {
  axis: { type: "linear", ticksuffix: " s", hoverformat: ".2f", exponentformat: "none" },
  toAxis: (seconds) => seconds,
  fromAxis: Number,
  text: (seconds) => `${seconds.toFixed(1)} s`,
};

/** Dates, for times that are `offset` seconds short of the Unix time to be shown as UTC. */
function dateClock(offset) {
  const toAxis = (seconds) => new Date(1000 * (seconds + offset)).toISOString().slice(0, -1);
  return {
    axis: { type: "date" },
    toAxis,
    fromAxis(text) {
      const [day, time = "00:00"] = text.split(/[ T]/);
      return Date.parse(`${day}T${time.length === 2 ? `${time}:00` : time}Z`) / 1000 - offset;
    },
    text: (seconds) => toAxis(seconds).slice(0, 19).replace("T", " "),
  };
}

/** Unix time at the browser's present offset, so that no plot folds when summer time ends. */
const WALL_CLOCK = (() => {
  const offset = -60 * new Date().getTimezoneOffset();
  return { ...dateClock(offset), zone: `UTC${offset ? `${offset > 0 ? "+" : "−"}${Math.abs(offset) / 3600}` : ""}` };
})();
