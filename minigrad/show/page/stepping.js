// The sequence of steps, and the page's address for each.

const numbered = (list, word, panel) =>
  list.map((frame, i) => ({ ...frame, panel, phase: `${word} ${i + 1} of ${list.length}` }));
const frames = [{ panel: inputsPanel, phase: "Inputs" }, ...numbered(forward, "Forward", forwardPanel)];
if (backward.length) {
  const { node, g } = backward[0];
  frames.push({ node, g, panel: seedPanel, phase: "Backward" });
  frames.push(...numbered(backward, "Backward", backwardPanel), { panel: resultPanel, phase: "Done" });
}
let current = 0;
let addressing;

// Goes to a step. The graph is the inside of the step's group, unless `view` asks for another.
function show(index, view) {
  current = Math.min(Math.max(index, 0), frames.length - 1);
  const frame = frames[current];
  const usual = viewOf(opOf(frame.node));
  document.body.classList.toggle("backward", current > forward.length);
  byId("phase").textContent = frame.phase;
  build(byId("slider"), { "aria-valuetext": frame.phase }, []).value = current;
  byId("back").disabled = current === 0;
  byId("next").disabled = current === frames.length - 1;
  drawView(views[view] ? view : usual);
  showPanel(frame);
  lightGraph(frame, current);
  setAddress(`#step=${current}${drawn.view === usual ? "" : `&view=${drawn.view}`}`);
}

// Browsers refuse a flood of changes, as from a held key, so the last one is made again later.
function setAddress(address) {
  clearTimeout(addressing);
  if (location.protocol === "about:" || location.hash === address) return; // a notebook's has none
  try {
    history.replaceState(null, "", address);
  } finally {
    if (location.hash !== address) addressing = setTimeout(setAddress, 1000, address);
  }
}

function followAddress() {
  const asked = new URLSearchParams(location.hash.slice(1));
  show(parseInt(asked.get("step")) || 0, parseInt(asked.get("view")));
}

// Goes to a node's turn in the pass that is showing. An input's turn is when it is used.
function jumpTo(key) {
  const isInput = !nodes[key].number;
  const back = isInput ? frames.findLastIndex((frame) => frame.receiver === key)
    : frames.findIndex((frame) => frame.node === key && "share" in frame);
  show(current > forward.length && back >= 0 ? back : isInput ? firstUse(key) : nodes[key].number);
}

function open(box) {
  const op = opOf(frames[current].node);
  show(current, box.opens.find((view) => holds(views[view].ops, op)) ?? box.opens[0]);
}

// From a step in one round, goes to the same op in another.
function changeRound(from, to) {
  const op = opOf(frames[current].node);
  if (holds(views[from].ops, op)) jumpTo(forward[op + views[to].ops[0] - views[from].ops[0]].node);
  else show(current, to);
}

function onKey(event) {
  const moves = {
    ArrowRight: 1, PageDown: 1, ArrowLeft: -1, PageUp: -1, Home: -Infinity, End: Infinity,
  };
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key in moves) show(current + moves[event.key]);
  else if (event.key === "Escape") show(current, views[drawn.view].parent ?? 0);
  else if (event.key === "/") byId("search").focus();
  else return;
  event.preventDefault();
}

byId("slider").max = frames.length - 1;
byId("slider").addEventListener("input", (event) => show(Number(event.target.value)));
byId("back").addEventListener("click", () => show(current - 1));
byId("next").addEventListener("click", () => show(current + 1));
byId("panel").addEventListener("mouseover", showLinked);
document.addEventListener("keydown", onKey);
window.addEventListener("hashchange", followAddress);
window.addEventListener("resize", () => {
  fitGraph();
  show(current, drawn.view);
});
drawLegend();
drawOverview();
drawTrouble();
followAddress();
