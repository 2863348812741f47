// The graph of one view, lit for the current step.

let drawn = { view: -1, boxes: [], lines: [] };

function drawArrow([, , , tracked, path]) {
  const [startX, startY, ...rest] = path;
  const [endX, endY] = path.slice(-2);
  return svg("g", { class: tracked ? "arrow" : "arrow constant" },
    svg("path", { class: "line", d: `M${startX},${startY} C${rest.join(" ")}` }),
    svg("path", { class: "head", d: `M${endX + 6},${endY} l-9,-4.5 v9 z` }),
    svg("path", { class: "tail", d: `M${startX},${startY} l12,-6 v12 z` }));
}

function drawBox(box) {
  const [look, node, [width, height]] = [tape.looks[box.look], nodes[box.node], box.size];
  const outline = { width, height, rx: look.rounded ? 9 : 0 };
  const rows = [["value", grids[node.value].brief], node.tangent && ["tangent", node.tangent], ["grad"]];
  const element = svg("g", { class: `node ${box.look}`, transform: `translate(${box.corner})` },
    ...(box.stacked ? [7, 3.5] : []).map((by) => svg("rect", { class: "behind", ...outline, x: by, y: by })),
    svg("rect", { class: "halo", ...outline }),
    svg("rect", { class: "band", ...outline, height: box.head }),
    svg("rect", { class: "band", y: box.head - 9, width, height: 9 }),
    svg("rect", { class: "frame", ...outline, "stroke-dasharray": look.dashed ? "4 3" : "none" }),
    svg("text", { class: "label", x: 9, y: 18 }, box.name),
    svg("text", { class: "shape", x: width - 8, y: 18 }, box.shape),
    ...box.lines.map((line, row) => svg("text", { x: 9, y: 34 + 15 * row }, line)),
    ...rows.filter(Boolean).map(([kind, text], row) =>
      svg("text", { class: kind, x: width / 2, y: box.head + 16 + 17 * row }, text)),
    svg("text", { class: "flag", x: width - 4, y: -4 }));
  paint(element, look);
  const act = () => (box.opens ? open(box) : jumpTo(box.node));
  const name = box.opens ? `Open ${box.name}, ${box.lines[0]}` : equation(node);
  build(element, { tabindex: 0, role: "button", "aria-label": name }, []);
  element.addEventListener("click", act);
  element.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    act();
    if (!element.isConnected) drawn.boxes.find((b) => b.matches(".current, .op, .group"))?.focus();
  });
  return element;
}

function paint(element, look) {
  element.style.setProperty("--fill", look.fill);
  element.style.setProperty("--edge", look.edge);
}

function drawLegend() {
  const present = new Set(views.flatMap((view) => view.boxes.map((box) => box.look)));
  for (const [key, look] of Object.entries(tape.looks)) {
    const swatch = html("i", `${look.dashed ? "dashed" : ""} ${look.rounded ? "rounded" : ""}`);
    paint(swatch, look);
    const title = key === "group" ? `${look.title}: click to open` : look.title;
    if (present.has(key)) byId("legend").append(html("span", "", swatch, title));
  }
  if (nodes.some((node) => node.tangent)) byId("legend").append(html("span", "tangent", "tangent"));
  if (backward.length) byId("legend").append(html("span", "gradient", "gradient so far"));
}

// The groups around a view, each a way back out. In a repeat, a way to the other rounds.
function drawTrail(number) {
  const crumbs = [];
  for (let at = number; at !== null; at = views[at].parent) {
    const [place, { title, parent }] = [at, views[at]];
    const rounds = views[parent]?.boxes.find((box) => box.opens?.includes(place)).opens ?? [];
    let crumb = button("crumb", () => show(current, place), title);
    if (rounds.length > 1) {
      crumb = build(html("select", "crumb"), { "aria-label": "Round" }, rounds.map((view, k) =>
        new Option(`${views[view].title} (${k + 1} of ${rounds.length})`, view, false, view === place)));
      crumb.addEventListener("change", ({ target }) => {
        changeRound(place, Number(target.value));
        byId("trail").querySelector("select")?.focus();
      });
    }
    crumbs.unshift(...(parent === null ? [] : ["›"]), crumb);
  }
  byId("trail").replaceChildren(...(views.length > 1 ? crumbs : []));
  byId("trail").scrollLeft = byId("trail").scrollWidth;
}

function drawView(number) {
  if (drawn.view === number) return;
  const { boxes, arrows } = views[number];
  drawn = { view: number, boxes: boxes.map(drawBox), lines: arrows.map(drawArrow) };
  byId("graph").replaceChildren(...drawn.lines, ...drawn.boxes);
  drawTrail(number);
  fitGraph();
}

// Fills the stage, but scrolls rather than shrinking the text past reading.
function fitGraph() {
  const [width, height] = views[drawn.view].size.map((length) => length + 36);
  const stage = byId("stage").getBoundingClientRect();
  const fit = Math.min((stage.width - 12) / width, (stage.height - 4) / height);
  const scale = Math.min(Math.max(fit, stage.width > 640 ? 0.85 : 0.95), Math.max(stage.width / 750, 1));
  const viewBox = `-16 -18 ${width} ${height}`;
  build(byId("graph"), { viewBox, width: width * scale, height: height * scale }, []);
}

// The innermost view that has the op.
function viewOf(op, number = 0) {
  const inner = views[number].boxes.flatMap((box) => box.opens ?? []);
  const next = inner.find((view) => holds(views[view].ops, op));
  return next === undefined ? number : viewOf(op, next);
}

function lightGraph(frame, index) {
  const { boxes, arrows } = views[drawn.view];
  const gradients = new Map();
  for (const past of frames.slice(forward.length + 1, index + 1)) {
    if ("g" in past) gradients.set(past.node, grids[past.g]);
    if ("total" in past) gradients.set(past.receiver, grids[past.total]);
  }
  const has = (box, key) => (box.ops ? holds(box.ops, opOf(key)) : [box.node, ...box.others].includes(key));
  const isWaiting = (box) => box.ops !== null && box.ops[0] >= index;
  boxes.forEach((box, place) => {
    const element = drawn.boxes[place];
    const keys = box.ops ? forward.slice(...box.ops).map((f) => f.node) : [box.node, ...box.others];
    const troubles = keys.flatMap((key) => [grids[nodes[key].value].trouble, gradients.get(key)?.trouble]);
    const trouble = !byId("trouble").hidden && ["nan", "inf"].find((kind) => troubles.includes(kind));
    element.classList.toggle("waiting", isWaiting(box));
    element.classList.toggle("unfinished", box.ops !== null && box.ops[1] > index);
    element.classList.toggle("current", has(box, frame.node));
    element.classList.toggle("receiver", has(box, frame.receiver));
    element.classList.toggle("troubled", Boolean(trouble));
    element.querySelector(".flag").textContent = trouble ? `⚠ ${trouble}` : "";
    element.querySelector(".grad").textContent = gradients.get(box.node)?.brief ?? "";
  });
  arrows.forEach(([source, target, position], place) => {
    const isThisShare = has(boxes[source], frame.receiver) && [-1, frame.position].includes(position);
    const lit = has(boxes[target], frame.node) && (!("g" in frame) || isThisShare);
    drawn.lines[place].classList.toggle("waiting", isWaiting(boxes[target]));
    drawn.lines[place].classList.toggle("lit", lit);
    if (lit) drawn.boxes[0].before(drawn.lines[place]); // above the arrows that share its lane
  });
  const first = drawn.boxes[boxes.findIndex((box) => box.ops)];
  centre(drawn.boxes.find((element) => element.matches(".current")) ?? first);
}

// Not scrollIntoView, which would also scroll a notebook around the page.
function centre(element) {
  if (!element) return;
  const [stage, box] = [byId("stage"), element].map((e) => e.getBoundingClientRect());
  byId("stage").scrollBy(
    box.x + box.width / 2 - stage.x - stage.width / 2,
    box.y + box.height / 2 - stage.y - stage.height / 2);
}
