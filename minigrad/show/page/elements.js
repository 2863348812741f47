// The data, and the making of elements. Text goes in through text nodes only, never as markup.

const byId = (id) => document.getElementById(id);
const tape = JSON.parse(byId("data").textContent);
const { nodes, views, grids, forward, backward } = tape;

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.filter(Boolean));
  return element;
}
const html = (tag, classes, ...children) =>
  build(document.createElement(tag), { class: classes }, children);
const svg = (tag, attributes, ...children) =>
  build(document.createElementNS(byId("graph").namespaceURI, tag), attributes, children);

function button(classes, action, ...children) {
  const element = html("button", classes, ...children);
  element.addEventListener("click", action);
  return element;
}

const equation = (node) => `${node.label} = ${node.formula}`;
const holds = ([start, stop], op) => start <= op && op < stop;
const opOf = (key) => (nodes[key]?.number ?? 0) - 1; // -1 for an input, or for no node
