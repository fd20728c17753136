// Words, numbers, times and colours. Users' text only ever reaches the page as text nodes.
"use strict";

const Z_95 = 1.96;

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

/** The first few, and the rest behind a click. */
function folded(nodes, shown) {
  if (nodes.length <= shown + 1) return nodes;
  const rest = element("details", {}, element("summary", {}, `${count(nodes.length - shown)} more`), ...nodes.slice(shown));
  return [...nodes.slice(0, shown), rest];
}

function noticeBanner({ tone, title, text, details = [] }) {
  return banner(tone, element("b", {}, `${title}: `), text, ...details.map((detail) => element("span", { class: "detail" }, detail)));
}

const kindOf = ({ title }) => title.replace(/ at .*/, "");

/** Many of one kind are folded, so that they cannot push another kind out of sight. */
function showNotices(parent, notices, allWell) {
  const kinds = Map.groupBy(notices, (notice) => notice.tone + kindOf(notice));
  const banners = [...kinds.values()].flatMap((alike) => folded(alike.map(noticeBanner), alike[0].tone === "bad" ? 8 : 3));
  fill(parent, ...(banners.length ? banners : [banner("good", allWell)]));
}

// Red is kept for alarms. Each shows on both the light and the dark page.
const COLOURS = [
  "#2474e6", "#e8730c", "#0a9a6c", "#a254dc", "#d6338a", "#0aa0c0", "#8f9400", "#a06a45", "#6f6be0", "#d9a800",
  "#56b82e", "#f08cb8", "#437f8c", "#74aef7", "#8c5a8f", "#35cdb0", "#f2a171", "#557a35", "#e04fe0", "#b5a37a",
];
const GOLDEN_ANGLE = 137.508;
const colourOf = (mode) => COLOURS[mode - 1] ?? `hsl(${Math.round(25 + ((mode * GOLDEN_ANGLE) % 305))},${mode % 2 ? 45 : 75}%,${38 + 10 * (mode % 3)}%)`;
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

/** What the address holds of the view, so that a copy of it opens the same. */
function readAddress() {
  const query = new URLSearchParams(location.hash.slice(1));
  const parsed = (text) => (text && Math.abs(text) < 1e11 ? Number(text) : null);
  const range = (key) => {
    const [start, end] = (query.get(key) ?? "").split("_").map(parsed);
    return start !== null && end !== null && end > start ? [start, end] : null;
  };
  return { text: (key) => query.get(key), number: (key) => parsed(query.get(key)), range };
}

function writeAddress(values) {
  if (location.protocol === "about:") return; // in a notebook, the page has no address
  const short = (value) => (typeof value === "number" ? Number(value.toFixed(3)) : value);
  const stated = Object.entries(values).filter(([, value]) => value != null);
  const query = new URLSearchParams(stated.map(([key, value]) => [key, [value].flat().map(short).join("_")]));
  window.history.replaceState(null, "", `#${query}`);
}

/** The page's colours, for plots, which cannot use the style sheet. */
const THEME = {};
const redraws = [];
const isPrinting = () => document.documentElement.classList.contains("printing");

/** Call `redraw` when the width or the colours change, as they do for paper. */
const onLookChanged = (redraw) => redraws.push(redraw);

function renewLook() {
  const style = getComputedStyle(document.documentElement);
  for (const name of ["ink", "soft", "faint", "edge", "grid", "card", "shade"]) THEME[name] = style.getPropertyValue(`--${name}`).trim();
  for (const redraw of redraws) redraw();
}

for (const [type, printing] of [["beforeprint", true], ["afterprint", false]]) {
  addEventListener(type, () => {
    // The browser has not laid out the paper yet, so the class gives the page the paper's width.
    document.documentElement.classList.toggle("printing", printing);
    for (const details of document.querySelectorAll("details")) details.open = printing;
    renewLook();
  });
}
let pageWidth = innerWidth; // a phone's height changes as it scrolls
addEventListener("resize", () => pageWidth !== (pageWidth = innerWidth) && renewLook());
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", renewLook);
renewLook();
