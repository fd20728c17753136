// The modal table's shapes: on the structure, by channel, and against each other.
"use strict";

const TICK_PX = 62;
const TICK_LETTERS = 10;
const MOST_NAMED_CHANNELS = 64;

/** A shape's sign is arbitrary, and would flip whenever another sensor became the largest. */
function upright(shape) {
  const sign = Math.sign(shape.find((value) => Math.abs(value) > 0.3) ?? 1);
  return shape.map((value) => value && sign * value);
}

function drawShapes(modes, channels) {
  const positions = channels.map((_, i) => i + 1);
  const traces = modes.map((mode) => ({
    x: positions,
    y: upright(mode.shape),
    text: channels.map(plain),
    name: plain(nameOf(mode)),
    mode: "lines+markers",
    line: { color: colourOf(mode.mode), width: 1.8 },
    marker: { size: 5 },
    hovertemplate: "%{text}: %{y:.2f}",
  }));
  // Names that would not fit are never cut: the axis gets numbers, and the key has the names.
  const room = Math.max(1, Math.floor(($("shapes").clientWidth - 64) / TICK_PX));
  const fits = channels.every((name) => name.length * channels.length <= room * TICK_LETTERS);
  const tickvals = positions.filter((_, i) => fits || i % Math.ceil(channels.length / (2 * room)) === 0);
  const missing = positions.filter((_, i) => modes.length && modes.every(({ shape }) => shape[i] === null));
  const layout = {
    xaxis: { tickvals, ticktext: tickvals.map((i) => (fits ? plain(channels[i - 1]) : `${i}`)), tickangle: 0, range: [0.5, channels.length + 0.5] },
    yaxis: { title: titled("Relative motion"), range: [-1.1, 1.1], zeroline: true, zerolinecolor: THEME.edge },
    annotations: missing.map((x) => ({ x, y: 0, text: "missing", textangle: -90, showarrow: false, bgcolor: THEME.card })),
  };
  const single = channels.length === 1;
  draw("shapes", single ? [] : traces, layout, single ? "A shape needs two or more sensors." : "No mode is in the table yet.");
  const named = fits || single || channels.length > MOST_NAMED_CHANNELS ? [] : channels;
  fill($("shapes-key"), ...named.map((name, i) => element("span", {}, element("b", {}, i + 1), ` ${name}`)));
}

function drawOnStructure(structure, modes) {
  const how = structure.is_stand_in
    ? "The channels are in their order, from the left. With a geometry, they are drawn on the structure."
    : `A direction with no sensor does not move.${isPrinting() ? "" : " Drag to turn."}`;
  $("structure-key").textContent = `Grey: at rest. × a missing sensor. ${how}`;
  drawStructure(structure, modes.map((mode) => ({
    caption: [dot(mode), element("b", {}, nameOf(mode)), " ", whole(hertz(mode.frequency_hz))],
    layers: [{ motion: mode.motion, colour: colourOf(mode.mode) }],
  })));
}

/** `pictures` has the table's shapes, their MAC, the structure if it is known, and the curves. */
function drawPictures(pictures, view) {
  const { channels, modes, mac, structure } = pictures;
  const shown = inFocus(modes, view);
  $("structure-card").hidden = !structure || !shown.length;
  $("mac-card").hidden = modes.length < 2 || channels.length < 2;
  if (structure) drawOnStructure(structure, shown);
  drawShapes(shown, channels);
  drawMac(mac, modes, modes);
  drawBackbone(inFocus(pictures.backbone, view));
  drawCampbell(inFocus(pictures.campbell, view));
  for (const legend of document.querySelectorAll(".legend")) {
    fill(legend, ...modes.map((mode) => modeButton(mode, view.focus, element("small", {}, mode.name && `mode ${mode.mode}, `, hertz(mode.frequency_hz)))));
  }
}
