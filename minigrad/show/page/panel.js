// The numbers of the current step.

const HUES = [205, 140, 280, 45, 175, 320];
// From roomy to tight: the size of the text, and the most rows and columns of a grid.
const FITS = [
  [1.6, 10, 8], [1.3, 10, 8], [1.15, 10, 8], [1, 10, 8], [0.9, 10, 8], [0.9, 10, 6], [0.9, 10, 4],
  [0.9, 8, 8], [0.9, 8, 4], [0.9, 6, 8], [0.9, 6, 6], [0.9, 6, 4], [0.9, 5, 5], [0.9, 5, 4], [0.9, 4, 4],
  [0.9, 5, 3], [0.9, 4, 3], [0.9, 3, 4], [0.9, 3, 3], [0.9, 4, 2], [0.9, 3, 2], [0.9, 2, 3], [0.9, 2, 2],
];
let [mostRows, mostColumns] = FITS[0].slice(1);

// Arrays as grids

const textsOf = (grid) => grid.cells.map((row) => row.split(" "));

// Where the first few of a grid's ranked rows or columns are in its lists, in the array's order.
const leading = (ranked, most) =>
  [...ranked.keys()].slice(0, most).sort((a, b) => ranked[a] - ranked[b]);

// `decorate(cell, row, column)` is called for each cell that is shown.
function figure(caption, number, classes = "", decorate = () => {}) {
  const [grid, table] = [grids[number], html("table", "")];
  const [rows, columns] = [leading(grid.rows, mostRows), leading(grid.columns, mostColumns)];
  const texts = textsOf(grid);
  const size = (text) => Math.abs(parseFloat(text)) || 0;
  const largest = Math.max(...texts.flat().map(size)) || 1;
  if (grid.ndim && rows.length) {
    const numbers = columns.map((column) => html("th", "", `${grid.columns[column]}`));
    table.append(html("tr", "", grid.ndim > 1 && html("th", ""), ...numbers));
  }
  for (const row of rows) {
    const cells = columns.map((column) => {
      const text = texts[row][column];
      const cell = html("td", grid.ndim ? (text === "0" ? "zero" : "") : "scalar", text);
      cell.classList.toggle("troubled", /nan|inf/.test(text));
      cell.style.setProperty("--tint", grid.ndim ? size(text) / largest : 0.3);
      decorate(cell, row, column);
      return cell;
    });
    const label = grid.rowLabels[row] ?? `${grid.rows[row]}`;
    table.append(html("tr", "", grid.ndim > 1 && html("th", "", label), ...cells));
  }
  const [shown, all] = [rows.length * columns.length, grid.size[0] * grid.size[1]];
  const note = shown < all && html("small", "", `${shown} of ${all.toLocaleString("en")}; ${grid.range}`);
  return html("figure", classes, html("figcaption", "", caption), table, note);
}

// Ties each cell of an op's result to the cell of the input that it was read from. Cells that were
// read more than once share a colour; if whole rows were, the row has one colour.
function linker(origins, input) {
  if (!origins) return {};
  const [readers, hues, width] = [new Map(), new Map(), input.size[1]];
  origins.forEach((row, r) => row.forEach((origin, c) => {
    if (origin >= 0) readers.set(origin, [...(readers.get(origin) ?? []), [r, c]]);
  }));
  const rowOf = (origin) => Math.floor(origin / width);
  const byRow = input.ndim > 1 && origins.every((row) =>
    row.every((origin, c) => origin % width === input.columns[c] && rowOf(origin) === rowOf(row[0])));
  function tie(cell, origin) {
    if (!readers.has(origin)) return;
    cell.dataset.origin = origin;
    if (readers.get(origin).length < 2) return;
    const group = byRow ? rowOf(origin) : origin;
    if (!hues.has(group)) hues.set(group, HUES[hues.size % HUES.length]);
    cell.classList.add("repeated");
    cell.style.setProperty("--hue", hues.get(group));
  }
  const place = (row, column) => input.rows[row] * width + input.columns[column];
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

// Panels

const flow = (...parts) => html("div", "flow", ...parts);
const after = (symbol, ...parts) => html("div", "term", html("div", "sign", symbol), ...parts);
const title = (heading, remark, classes = "remark") =>
  html("div", "title", html("h1", "", heading), html("span", classes, remark));

// A rule of one line stands as it is, and a longer one opens on a click.
function source(rule, ...lead) {
  if (!rule.includes("\n")) return html("p", "rule", ...lead, " is ", html("code", "source", rule));
  return html("details", "rule", html("summary", "", ...lead), html("pre", "source", rule));
}

function inputsPanel() {
  if (!nodes.length) return [title("An empty tape", "No ops were run on Variables.")];
  const inputs = nodes.filter((node) => !node.number);
  return [
    title("The inputs", "Step with the buttons or the arrow keys, or click an op."),
    flow(...inputs.map((node) => figure(node.label, node.value))),
  ];
}

function forwardPanel({ node: key, code, values, more, rules, links }) {
  const read = values.find((value) => value.node === links?.input);
  const link = linker(links?.origins, grids[read?.value]);
  const figures = values.map(({ node, value, tangent }) => {
    const [label, role] = [nodes[node].label, node === key ? "result" : "operand"];
    const ties = node === key ? link.result : node === links?.input ? link.input : undefined;
    return html("div", `pair ${role}`, figure(label, value, "", ties),
      tangent !== null && figure(`tangent of ${label}`, tangent, "tangent"));
  });
  const kept = rules.map(([input, rule]) =>
    source(rule, "Kept for the way back, the rule for ", html("code", "", input)));
  return [
    title(equation(nodes[key]), code, "code"),
    flow(...figures.slice(0, -1), more > 0 && html("div", "remark operand", `and ${more} more`),
      after("→", figures.at(-1))),
    ...(kept.length ? kept : [html("p", "rule", "Untracked, so no rule is kept")]),
  ];
}

function seedPanel({ node: key, g }) {
  const { label } = nodes[key];
  const why = grids[g].range !== "all 1" ? "This is the gradient that it was given."
    : grids[g].ndim ? `Ones give the gradients of the sum of ${label}.`
    : `The gradient of ${label} with respect to itself is 1.`;
  return [title(`Backward starts at ${label}`, why), flow(figure(`grad of ${label}`, g, "gradient result"))];
}

function backwardPanel(frame) {
  const [node, receiver] = [nodes[frame.node], nodes[frame.receiver]];
  const [link, g] = [linker(frame.origins, grids[frame.share]), textsOf(grids[frame.g])];
  function landing(cell, row, column) {
    if (!frame.origins) return;
    link.input(cell, row, column);
    const count = frame.landings[row][column];
    if (count < 2) return;
    const terms = link.readersOf(row, column).map(([r, c]) => g[r][c]);
    const sum = terms.join(" + ").replaceAll("+ -", "- ");
    const fits = terms.length === count && sum.length <= 16;
    cell.append(html("span", "terms", fits ? sum : `sum of ${count}`));
  }
  const adding = frame.before === null ? [] : [
    after("+", figure("had", frame.before, "gradient before")),
    after("=", figure("now has", frame.total, "gradient total")),
  ];
  return [
    title(equation(node), `sends gradient back to ${receiver.label}`),
    html("pre", "ran", frame.code),
    flow(figure("g", frame.g, "gradient g operand", link.result),
      ...frame.saved.map(({ label, grid }) => figure(label, grid, "operand")),
      after("→", figure(`${receiver.label} receives`, frame.share, "gradient share result", landing)),
      ...adding),
    source(frame.rule, "The rule of ", html("code", "", frame.signature), " for ",
      html("code", "", frame.input), frame.input !== receiver.label && ` (here ${receiver.label})`),
    frame.summed && html("p", "rule",
      `${receiver.label} was broadcast, so the engine sums the result from ${frame.summed}.`),
  ];
}

function resultPanel() {
  return [
    title("The gradients", "Every op has had its turn."),
    flow(...tape.results.map(({ node, grid }) => figure(`grad of ${nodes[node].label}`, grid, "gradient"))),
  ];
}

// Shows as much as fits, in text that can be read. A list of all inputs or gradients may scroll.
function showPanel(frame) {
  const panel = byId("panel");
  const isList = !("node" in frame);
  const isNarrowEnough = () => panel.scrollWidth <= panel.clientWidth;
  const isShortEnough = () => panel.scrollHeight <= panel.clientHeight;
  const fits = isList ? [...FITS.slice(0, 4), ...[8, 6, 4, 3, 2].map((n) => [0.9, 10, n])] : FITS;
  function isFit([zoom, ...most]) {
    [mostRows, mostColumns] = most;
    panel.style.setProperty("--zoom", zoom);
    panel.replaceChildren(...frame.panel(frame).filter(Boolean));
    return isNarrowEnough() && (isShortEnough() || (isList && zoom < 1));
  }
  // Laying out is slow, so a run of fits is passed over if one as tight as them all does not do.
  function findsFit(run) {
    if (run.length < 3) return run.some(isFit);
    const tightest = run[0].map((_, part) => Math.min(...run.map((fit) => fit[part])));
    const half = run.length >> 1;
    return isFit(tightest) && (findsFit(run.slice(0, half)) || findsFit(run.slice(half)));
  }
  // At the last the operands give way, so that the result is in view.
  for (const isBare of isList ? [false] : [false, true]) {
    panel.classList.toggle("bare", isBare);
    if (isFit(fits[0]) || findsFit(fits.slice(1))) break;
  }
  panel.scrollTo(0, 0);
}
