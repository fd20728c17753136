// Two results side by side.
"use strict";

const comparison = JSON.parse($("content").textContent);
const BEFORE_COLOUR = "#8793a6";

function pairFigure({ before, after, motions }, row) {
  const colours = [BEFORE_COLOUR, colourOf(before ?? after)];
  const layers = motions.flatMap((motion, side) => (motion ? [{ motion, colour: colours[side] }] : []));
  const frequencies = row.slice(1, 3).filter((text) => text !== "-").join(" → ");
  return { caption: [element("b", {}, row[0]), " ", whole(`${frequencies} Hz`)], layers };
}

function pairRow({ before, after, change_ratio, change_std }, [name, ...cells]) {
  const isClear = Math.abs(change_ratio) > Z_95 * change_std;
  const shown = cells.map((text) => element("span", {}, ...text.split(/ (?=[±→])/).flatMap((part) => [whole(part), " "])));
  if (isClear) shown[2] = element("b", {}, shown[2]);
  return [element("span", {}, dot({ mode: before ?? after }), name), ...shown];
}

function showComparison({ before, after, pairs, rows, headings, key, notices, mac, structure, channels }) {
  document.body.className = "report";
  $("connection").textContent = "Comparison";
  $("name").textContent = `${before.name} → ${after.name}`;
  $("facts").textContent = `${counted(channels.length, "sensor")} in both`;
  showNotices($("alarms"), notices, "Every mode has a partner.");
  fill($("table"), table(headings, pairs.map((pair, i) => pairRow(pair, rows[i]))));
  $("table-key").textContent = `${key} A change beyond its interval is bold.`;
  $("structure-card").hidden = channels.length < 2;
  $("mac-card").hidden = channels.length < 2 || !before.modes.length || !after.modes.length;
  $("structure-key").textContent = `Grey: before. Colour: after. ${structure.is_stand_in ? "The channels are in their order, from the left." : "Drag to turn."}`;
  if (channels.length > 1) drawStructure(structure, pairs.map((pair, i) => pairFigure(pair, rows[i])));
  drawMac(mac, before.modes, after.modes);
}

showComparison(comparison);
