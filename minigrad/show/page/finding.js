// Ways to a step of a long tape: the overview, the search, and the first NaN.

const MOST_FOUND = 200;

// An infinity that an op was given, such as a mask's, is no news.
function troublesOf(frame) {
  if (!frame.values) return [grids[frame.total]?.trouble];
  const kinds = frame.values.map(({ value, tangent }) => grids[value].trouble || grids[tangent]?.trouble);
  const wasGiven = kinds.slice(0, -1).includes("inf") || /\binf\b/.test(nodes[frame.node].formula);
  return kinds.filter((kind) => kind === "nan" || !wasGiven);
}

// The first step that meets a NaN, or else makes an infinity, and the value that has it.
function firstTrouble() {
  for (const kind of ["nan", "inf"]) {
    const index = frames.findIndex((frame) => troublesOf(frame).includes(kind));
    if (index < 0) continue;
    const { values, receiver, node } = frames[index];
    const culprit = values?.find(({ value }) => grids[value].trouble === kind)?.node;
    return { kind, index, key: receiver ?? culprit ?? node };
  }
}

const firstUse = (key) =>
  Math.max(frames.findIndex((frame) => frame.values?.some((value) => value.node === key)), 0);

function drawTrouble() {
  const found = firstTrouble();
  if (!found) return;
  const [node, inGradient] = [nodes[found.key], found.index > forward.length];
  const what = `${inGradient ? "grad of " : ""}${node.label}`;
  const where = node.number && !inGradient ? `${what}, op ${node.number}` : what;
  Object.assign(byId("trouble"), { hidden: false, textContent: `⚠ First ${found.kind}: ${where}` });
  byId("trouble").addEventListener("click", () => show(found.index));
  byId("overview").append(stretch("trouble", found.index, found.index + 1, `First ${found.kind}`));
}

function stretch(classes, start, stop, name) {
  const element = build(html("span", classes), { title: name }, []);
  const percent = (steps) => `${(100 * steps) / frames.length}%`;
  Object.assign(element.style, { left: percent(start), width: percent(stop - start) });
  return element;
}

// A bar for each layer or time step, in each pass.
function drawOverview() {
  const bar = byId("overview");
  bar.append(stretch("forward", 0, forward.length + 1, "Forward"),
    stretch("backward", forward.length + 1, frames.length, "Backward"));
  const ops = frames.map((frame) => ("total" in frame ? opOf(frame.node) : -1));
  for (const [start, stop, name] of tape.outline) {
    const isInside = (op) => holds([start, stop], op);
    const [first, last] = [ops.findIndex(isInside), ops.findLastIndex(isInside)];
    bar.append(stretch("forward part", start + 1, stop + 1, name));
    if (first >= 0) bar.append(stretch("backward part", first, last + 1, name));
  }
  bar.addEventListener("click", ({ clientX }) => {
    const { x, width } = bar.getBoundingClientRect();
    show(Math.floor(((clientX - x) / width) * frames.length));
  });
}

function search() {
  const plain = (text) => text.replaceAll("\u200e", "").toLowerCase();
  const query = plain(byId("search").value).trim();
  const line = (node) => (node.number ? `#${node.number} ${equation(node)}` : `${node.label}: ${node.formula}`);
  const isExact = (key) => [plain(nodes[key].label), `${nodes[key].number}`, `#${nodes[key].number}`].includes(query);
  const keys = [...nodes.keys()]
    .filter((key) => query.split(/\s+/).every((word) => plain(`${line(nodes[key])} ${nodes[key].module} ${nodes[key].within}`).includes(word)))
    .sort((a, b) => isExact(b) - isExact(a));
  const choose = (key) => () => {
    jumpTo(key);
    byId("panel").focus({ preventScroll: true });
  };
  const rest = keys.length - MOST_FOUND;
  byId("found").replaceChildren(
    ...keys.slice(0, MOST_FOUND).map((key) =>
      button("", choose(key), line(nodes[key]), html("small", "", nodes[key].module))),
    ...(rest > 0 || !keys.length ? [html("p", "", rest > 0 ? `${rest} more: type to narrow` : "No such op")] : []));
  byId("found").hidden = false;
}

function onSearchKey(event) {
  const stops = [byId("search"), ...byId("found").querySelectorAll("button")];
  const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  event.stopPropagation();
  if (move) stops[stops.indexOf(event.target) + move]?.focus();
  else if (event.key === "Escape") byId("panel").focus({ preventScroll: true });
  else if (event.key === "Enter" && event.target === stops[0]) stops[1]?.click();
  else return;
  event.preventDefault();
}

byId("search").addEventListener("input", search);
byId("search").addEventListener("focus", search);
byId("found").addEventListener("mousedown", (event) => event.preventDefault()); // keeps the list open
byId("finder").addEventListener("keydown", onSearchKey);
byId("finder").addEventListener("focusout", ({ relatedTarget }) => {
  byId("found").hidden = !byId("finder").contains(relatedTarget);
});
