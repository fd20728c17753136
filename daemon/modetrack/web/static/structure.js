// Shapes on the structure: wire frames in SVG, which print sharply and need no graphics card.
"use strict";

const FRAME = { width: 260, height: 190, margin: 12 };
const SWING = 0.13; // the largest motion, as a share of the structure's size
const CYCLE_MS = 1800;
const FRAME_MS = 33;

/** One camera for all the pictures, so that they can be compared. */
const stage = {
  camera: null,
  pictures: [],
  visible: new Set(),
  isMoving: !matchMedia("(prefers-reduced-motion: reduce)").matches,
  drawnAt: 0,
};

function drawing(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** Face on, if the points and their motion lie in one plane of the axes. */
function firstCamera({ points, sensors }) {
  const vectors = [...points, ...sensors.map((sensor) => sensor.direction)];
  const lacks = (axis) => vectors.every((vector) => Math.abs(vector[axis]) < 1e-4);
  if (lacks(1)) return { yaw: 0, pitch: 0 };
  if (lacks(0)) return { yaw: -Math.PI / 2, pitch: 0 };
  return lacks(2) ? { yaw: 0, pitch: Math.PI / 2 } : { yaw: -0.5, pitch: 0.42 };
}

/** To the right and down on the page. The structure's z is up. */
function projected([x, y, z]) {
  const { yaw, pitch } = stage.camera;
  const depth = x * Math.sin(yaw) + y * Math.cos(yaw);
  return [x * Math.cos(yaw) - y * Math.sin(yaw), -z * Math.cos(pitch) - depth * Math.sin(pitch)];
}

const pathOf = (strokes) => strokes.map((ends) => `M${ends.map((end) => end.map((v) => v.toFixed(1))).join("L")}`).join("");

function axesKey() {
  return [..."xyz"].flatMap((name, axis) => {
    const way = projected([0, 1, 2].map((other) => Number(other === axis)));
    const at = (length) => [18 + length * way[0], FRAME.height - 16 + length * way[1]];
    if (Math.hypot(...way) < 0.3) return [];
    const [x, y] = at(16);
    return [drawing("path", { class: "rest", d: pathOf([[at(0), at(11)]]) }), drawing("text", { x, y }, name)];
  });
}

/** Draw the structure at rest, and return a function that moves it to a phase. */
function setUp(svg, structure, layers) {
  const swing = structure.is_stand_in ? 2.5 * SWING : SWING;
  const flat = structure.points.map(projected);
  const reach = [0, 1].map((axis) => Math.max(...structure.sensors.map((s) => Math.abs(projected(s.direction)[axis]))));
  const [xs, ys] = [0, 1].map((axis) => {
    const values = flat.map((point) => point[axis]);
    return [Math.min(...values) - swing * reach[axis], Math.max(...values) + swing * reach[axis]];
  });
  const scale = Math.min((FRAME.width - 2 * FRAME.margin) / (xs[1] - xs[0]), (FRAME.height - 2 * FRAME.margin) / (ys[1] - ys[0]));
  const rest = flat.map(([x, y]) => [
    FRAME.width / 2 + scale * (x - (xs[0] + xs[1]) / 2),
    FRAME.height / 2 + scale * (y - (ys[0] + ys[1]) / 2),
  ]);
  const known = new Set(layers.flatMap(({ motion }) => motion.points));
  const marks = structure.sensors.map(({ channel, point }) => {
    const [x, y] = rest[point];
    const title = drawing("title", {}, known.has(point) ? channel : `${channel}: missing`);
    return known.has(point)
      ? drawing("circle", { class: "sensor", cx: x, cy: y, r: 4 }, title)
      : drawing("path", { class: "missing", d: `M${x - 4},${y - 4}l8,8m0,-8l-8,8` }, title);
  });
  const outline = drawing("path", { class: "rest", d: pathOf(structure.lines.map((ends) => ends.map((i) => rest[i]))) });
  svg.replaceChildren(...(structure.is_stand_in ? [] : axesKey()), outline);
  const movers = layers.map(({ motion, colour }) => {
    const paths = ["stalks", "lines", "points"].map((name) => drawing("path", { class: name, stroke: colour }));
    const sizes = motion.real.map((real, i) => Math.hypot(...real, ...motion.imag[i]));
    const gain = (scale * swing) / (Math.max(...sizes) || 1);
    const [real, imag] = [motion.real.map(projected), motion.imag.map(projected)];
    svg.append(...paths);
    return (phase) => {
      const moved = new Map(motion.points.map((point, i) => [
        point,
        rest[point].map((at, axis) => at + gain * (real[i][axis] * Math.cos(phase) - imag[i][axis] * Math.sin(phase))),
      ]));
      const lines = structure.lines.filter((ends) => ends.every((i) => moved.has(i)));
      paths[0].setAttribute("d", pathOf([...moved].map(([point, at]) => [rest[point], at])));
      paths[1].setAttribute("d", pathOf(lines.map((ends) => ends.map((i) => moved.get(i)))));
      paths[2].setAttribute("d", pathOf([...moved.values()].map((at) => [at, at])));
    };
  });
  svg.append(...marks);
  return (phase) => movers.forEach((move) => move(phase));
}

function holdStill() {
  for (const picture of stage.pictures) {
    picture.move = setUp(picture.svg, picture.structure, picture.layers);
    picture.move(0);
  }
  $("motion").textContent = stage.isMoving ? "Pause" : "Play";
}

function animate(now) {
  if (!stage.isMoving || !stage.visible.size || isPrinting()) return;
  if (now - stage.drawnAt >= FRAME_MS) {
    stage.drawnAt = now;
    for (const { svg, move } of stage.pictures) if (stage.visible.has(svg)) move((2 * Math.PI * now) / CYCLE_MS);
  }
  stage.request = requestAnimationFrame(animate);
}

function resume() {
  cancelAnimationFrame(stage.request);
  stage.request = requestAnimationFrame(animate);
}

const onScreen = new IntersectionObserver((changes) => {
  for (const { target, isIntersecting } of changes) stage.visible[isIntersecting ? "add" : "delete"](target);
  resume();
});

/** Each figure has a `caption`, and `layers` of a `motion` and a `colour`. */
function drawStructure(structure, figures) {
  if (structure.is_stand_in || stage.pictures[0]?.structure.is_stand_in) stage.camera = null;
  stage.camera ??= firstCamera(structure);
  onScreen.disconnect();
  stage.visible.clear();
  stage.pictures = figures.map(({ layers }) => {
    const svg = drawing("svg", { viewBox: `0 0 ${FRAME.width} ${FRAME.height}`, role: "img" });
    onScreen.observe(svg);
    return { svg, structure, layers };
  });
  $("structure").replaceChildren(...figures.map(({ caption }, i) =>
    element("figure", {}, element("figcaption", {}, ...caption), stage.pictures[i].svg)));
  holdStill();
}

$("motion").onclick = () => {
  stage.isMoving = !stage.isMoving;
  holdStill();
  resume();
};
$("structure").onpointermove = ({ buttons, movementX, movementY }) => {
  if (buttons !== 1 || !stage.camera || stage.pictures[0]?.structure.is_stand_in) return;
  const pitch = Math.max(-Math.PI / 2, Math.min(Math.PI / 2, stage.camera.pitch + movementY / 100));
  stage.camera = { yaw: stage.camera.yaw + movementX / 100, pitch };
  holdStill();
};
onLookChanged(() => {
  holdStill();
  resume();
});
