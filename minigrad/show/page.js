"use strict";
// Shows the frames that page.py worked out. Text goes in through text nodes only, never as markup.

const byId = (id) => document.getElementById(id);
const tape = JSON.parse(byId("data").textContent);
const { nodes, arrows, forward, backward } = tape;
const MOST_FIGURES = 8;
const HUES = [205, 140, 280, 45, 175, 320];

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.filter(Boolean));
  return element;
}
const html = (tag, classes, ...children) =>
  build(document.createElement(tag), { class: classes }, children);
const svg = (tag, attributes, ...children) =>
  build(document.createElementNS(byId("graph").namespaceURI, tag), attributes, children);

// The graph

function drawArrow({ route, tracked }) {
  const [[startX, startY], [endX, endY]] = [route[0], route.at(-1)];
  const points = [...route.slice(0, -1), [endX - 6, endY]];
  const curves = points.slice(1).map(([x, y], i) => {
    const middle = (points[i][0] + x) / 2;
    return `C${middle},${points[i][1]} ${middle},${y} ${x},${y}`;
  });
  return svg("g", { class: tracked ? "arrow" : "arrow constant" },
    svg("path", { class: "line", d: `M${startX},${startY} ${curves.join(" ")}` }),
    svg("path", { class: "head", d: `M${endX},${endY} l-9,-4.5 v9 z` }),
    svg("path", { class: "tail", d: `M${startX},${startY} l12,-6 v12 z` }));
}

function drawNode(node, key) {
  const look = tape.looks[node.look];
  const [width, height] = node.size;
  const outline = { width, height, rx: look.rounded ? 9 : 0 };
  const dashes = look.dashed ? "4 3" : "none";
  const box = svg("g", { class: `node ${node.look}`, transform: `translate(${node.corner})` },
    svg("rect", { class: "halo", ...outline }),
    svg("rect", { ...outline, height: node.head, fill: look.fill }),
    svg("rect", { y: node.head - 9, width, height: 9, fill: look.fill }),
    svg("rect", { class: "frame", ...outline, stroke: look.edge, "stroke-dasharray": dashes }),
    svg("text", { class: "label", x: 9, y: 18 }, node.label),
    svg("text", { class: "shape", x: width - 8, y: 18 }, node.shape),
    ...node.lines.map((line, row) => svg("text", { x: 9, y: 34 + 15 * row }, line)),
    svg("text", { class: "value", x: width / 2, y: node.head + 16 }, node.value.brief),
    svg("text", { class: "grad", x: width / 2, y: node.head + 33 }));
  box.addEventListener("click", () => jumpTo(key));
  return box;
}

function drawLegend() {
  for (const [key, look] of Object.entries(tape.looks)) {
    if (!nodes.some((node) => node.look === key)) continue;
    const swatch = html("i", "");
    Object.assign(swatch.style, {
      background: look.fill,
      borderColor: look.edge,
      borderStyle: look.dashed ? "dashed" : "solid",
      borderRadius: look.rounded ? ".4em" : "0",
    });
    byId("legend").append(html("span", "", swatch, look.title));
  }
  if (backward.length) byId("legend").append(html("span", "gradient", "gradient so far"));
}

// Fills the stage, but scrolls rather than shrinking the text past reading.
function fitGraph() {
  const [width, height] = tape.size.map((length) => length + 28);
  const stage = byId("stage").getBoundingClientRect();
  const fit = Math.min((stage.width - 20) / width, (stage.height - 4) / height);
  const scale = Math.min(Math.max(fit, 0.62), stage.width / 750);
  const viewBox = `-14 -14 ${width} ${height}`;
  build(byId("graph"), { viewBox, width: width * scale, height: height * scale }, []);
}

function lightGraph(frame, index) {
  const waiting = new Set(forward.slice(index).map((later) => later.node));
  const gradients = new Map();
  for (const past of frames.slice(0, index + 1)) {
    if (past.g) gradients.set(past.node, past.g.brief);
    if (past.total) gradients.set(past.receiver, past.total.brief);
  }
  boxes.forEach((box, key) => {
    box.classList.toggle("waiting", waiting.has(key));
    box.classList.toggle("current", key === frame.node);
    box.classList.toggle("receiver", key === frame.receiver);
    box.querySelector(".grad").textContent = gradients.get(key) ?? "";
  });
  arrows.forEach(({ target, position }, i) => {
    const lit = target === frame.node && (!frame.g || position === frame.position);
    lines[i].classList.toggle("waiting", waiting.has(target));
    lines[i].classList.toggle("lit", lit);
    if (lit) boxes[0].before(lines[i]); // above the arrows that share its lane
  });
  boxes[frame.node]?.scrollIntoView({ block: "center", inline: "center" });
}

// Arrays as grids

// `decorate(cell, row, column)` is called for each cell that is shown.
function figure(caption, grid, classes = "", decorate = () => {}) {
  const table = html("table", "");
  if (grid.ndim && grid.cells.length) {
    const numbers = grid.cells[0].map((_, column) => html("th", "", `${column}`));
    table.append(html("tr", "", grid.ndim > 1 && html("th", ""), ...numbers));
  }
  grid.cells.forEach((texts, row) => {
    const cells = texts.map((text, column) => {
      const cell = html("td", grid.ndim ? (text === "0" ? "zero" : "") : "scalar", text);
      cell.style.setProperty("--tint", grid.ndim ? grid.tints[row][column] : 0.3);
      decorate(cell, row, column);
      return cell;
    });
    table.append(html("tr", "", grid.ndim > 1 && html("th", "", grid.rowLabels[row]), ...cells));
  });
  const note = grid.note && html("small", "", grid.note);
  return html("figure", classes, html("figcaption", "", caption), table, note);
}

// Ties each cell of an op's result to the cell of the input that it was read from. Cells that were
// read more than once share a colour; if whole rows were, the row has one colour.
function linker(origins, input) {
  if (!origins) return {};
  const readers = new Map();
  origins.forEach((row, r) => row.forEach((origin, c) => {
    if (origin >= 0) readers.set(origin, [...(readers.get(origin) ?? []), [r, c]]);
  }));
  const byRow = input.ndim > 1 && origins.every((row) =>
    row.every((origin, column) => origin % input.width === column && origin - column === row[0]));
  const hues = new Map();
  function tie(cell, origin) {
    if (!readers.has(origin)) return;
    cell.dataset.origin = origin;
    if (readers.get(origin).length < 2) return;
    const group = byRow ? Math.floor(origin / input.width) : origin;
    if (!hues.has(group)) hues.set(group, HUES[hues.size % HUES.length]);
    cell.classList.add("repeated");
    cell.style.setProperty("--hue", hues.get(group));
  }
  const place = (row, column) => input.rows[row] * input.width + column;
  return {
    result: (cell, row, column) => tie(cell, origins[row][column]),
    input: (cell, row, column) => tie(cell, place(row, column)),
    readersOf: (row, column) => readers.get(place(row, column)) ?? [],
  };
}

function showLinked(event) {
  const origin = event.target.closest("td")?.dataset.origin;
  for (const cell of document.querySelectorAll("td[data-origin]")) {
    cell.classList.toggle("linked", cell.dataset.origin === origin);
  }
}

// The panel

const sign = (symbol) => html("div", "sign", symbol);
const flow = (...parts) => html("div", "flow", ...parts);
const source = (rule) => html("pre", rule.includes("\n") ? "long" : "", rule);
const title = (heading, remark, classes = "remark") =>
  html("div", "title", html("h1", "", heading), html("span", classes, remark));
const equation = (node) => `${node.label} = ${node.formula}`;
const isInput = (node) => !node.lines.length;

function few(items, draw) {
  const more = items.length - MOST_FIGURES;
  return [...items.slice(0, MOST_FIGURES).map(draw), more > 0 && sign(`and ${more} more`)];
}

function inputsPanel() {
  if (!nodes.length) return [title("An empty tape", "No ops were run on Variables.")];
  return [
    title("The inputs", "Step with the buttons or the arrow keys, or click an op."),
    flow(...few(nodes.filter(isInput), (node) => figure(node.label, node.value))),
  ];
}

function forwardPanel({ node: key, code, inputs, rules, links }) {
  const node = nodes[key];
  const link = linker(links?.origins, nodes[links?.input]?.value);
  const operand = (k) =>
    figure(nodes[k].label, nodes[k].value, "", k === links?.input ? link.input : undefined);
  const kept = rules.flatMap(([input, rule]) =>
    [html("p", "", "Kept for the way back, the rule for ", html("code", "", input)), source(rule)]);
  return [
    title(equation(node), code, "code"),
    html("div", "columns",
      html("div", "rules kept", ...(kept.length ? kept : [html("p", "", "Untracked, so no rule is kept")])),
      flow(...few(inputs, operand), sign("→"), figure(node.label, node.value, "", link.result))),
  ];
}

function seedPanel({ node: key, g }) {
  const { label } = nodes[key];
  const ones = g.brief === "all 1" || (!g.note && g.cells.flat().every((cell) => cell === "1"));
  const why = !ones ? "This is the gradient that it was given."
    : g.ndim ? `Ones give the gradients of the sum of ${label}.`
    : `The gradient of ${label} with respect to itself is 1.`;
  return [title(`Backward starts at ${label}`, why), flow(figure(`grad of ${label}`, g, "gradient"))];
}

function backwardPanel(frame) {
  const [node, receiver] = [nodes[frame.node], nodes[frame.receiver]];
  const link = linker(frame.origins, frame.share);
  function landing(cell, row, column) {
    if (!frame.origins) return;
    link.input(cell, row, column);
    const count = frame.landings[row][column];
    if (count < 2) return;
    const terms = link.readersOf(row, column).map(([r, c]) => frame.g.cells[r][c]);
    const sum = terms.join(" + ").replaceAll("+ -", "- ");
    const fits = terms.length === count && sum.length <= 16;
    cell.append(html("span", "terms", fits ? sum : `sum of ${count}`));
  }
  const arrays = frame.saved.filter((saved) => "node" in saved).map(({ name, node: key }) => {
    const { label, value } = nodes[key];
    return figure(name === label ? name : `${name} (here ${label})`, value);
  });
  const options = frame.saved.filter((saved) => "text" in saved).map((s) => `${s.name} = ${s.text}`);
  const share = figure(`${receiver.label} receives`, frame.share, "gradient share", landing);
  const adding = frame.before ? [
    sign("+"), figure("had", frame.before, "gradient before"),
    sign("="), figure("now has", frame.total, "gradient total"),
  ] : [];
  return [
    title(equation(node), `sends gradient back to ${receiver.label}`),
    html("div", "columns",
      html("div", "rules",
        html("p", "", "The rule of ", html("code", "", frame.signature),
          " for ", html("code", "", frame.input),
          frame.input !== receiver.label && ` (here ${receiver.label})`),
        source(frame.rule),
        options.length > 0 && html("p", "code", options.join(", ")),
        frame.summed && html("p", "",
          `${receiver.label} was broadcast, so the engine sums the result from ${frame.summed}.`)),
      flow(figure("g", frame.g, "gradient g", link.result), ...arrays, sign("→"), share, ...adding)),
  ];
}

function resultPanel() {
  const totals = new Map(backward.map((frame) => [frame.receiver, frame.total]));
  const inputs = [...totals.keys()].filter((key) => isInput(nodes[key])).sort((a, b) => a - b);
  return [
    title("The gradients", "Every op has had its turn."),
    flow(...few(inputs, (key) => figure(`grad of ${nodes[key].label}`, totals.get(key), "gradient"))),
  ];
}

// Makes the grids as large as fits, for the back of the room.
function fitPanel() {
  const panel = byId("panel");
  for (const zoom of [1.3, 1.2, 1.1, 1, 0.9, 0.8]) {
    panel.style.setProperty("--zoom", zoom);
    if (panel.scrollHeight <= panel.clientHeight) break;
  }
}

// Stepping

const numbered = (list, word, panel) =>
  list.map((frame, i) => ({ ...frame, panel, phase: `${word} ${i + 1} of ${list.length}` }));
const frames = [{ panel: inputsPanel, phase: "Inputs" }, ...numbered(forward, "Forward", forwardPanel)];
if (backward.length) {
  const { node, g } = backward[0];
  frames.push({ node, g, panel: seedPanel, phase: "Backward" });
  frames.push(...numbered(backward, "Backward", backwardPanel), { panel: resultPanel, phase: "Done" });
}
let current = 0;

function show(index) {
  current = Math.min(Math.max(index, 0), frames.length - 1);
  const frame = frames[current];
  document.body.classList.toggle("backward", current > forward.length);
  byId("phase").textContent = frame.phase;
  byId("slider").value = current;
  byId("back").disabled = current === 0;
  byId("next").disabled = current === frames.length - 1;
  byId("panel").replaceChildren(...frame.panel(frame));
  fitPanel();
  // A def that is too tall opens at its end, where the mathematics is.
  for (const rule of document.querySelectorAll("pre.long")) rule.scrollTop = rule.scrollHeight;
  lightGraph(frame, current);
}

// Goes to an op's turn in the pass that is showing, if it has one.
function jumpTo(key) {
  const turn = frames.findIndex((frame) => frame.node === key && frame.share);
  const index = current > forward.length && turn >= 0 ? turn : frames.findIndex((f) => f.node === key);
  if (index >= 0) show(index);
}

function onKey(event) {
  const moves = {
    ArrowRight: 1, PageDown: 1, ArrowLeft: -1, PageUp: -1, Home: -Infinity, End: Infinity,
  };
  if (!(event.key in moves) || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  show(current + moves[event.key]);
}

const lines = arrows.map(drawArrow);
const boxes = nodes.map(drawNode);
byId("graph").append(...lines, ...boxes);
byId("slider").max = frames.length - 1;
byId("slider").addEventListener("input", (event) => show(Number(event.target.value)));
byId("back").addEventListener("click", () => show(current - 1));
byId("next").addEventListener("click", () => show(current + 1));
byId("panel").addEventListener("mouseover", showLinked);
document.addEventListener("keydown", onKey);
window.addEventListener("resize", fitGraph);
window.addEventListener("resize", fitPanel);
drawLegend();
fitGraph();
show(0);
