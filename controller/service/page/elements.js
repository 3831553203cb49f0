"use strict";
// Elements and wording that the dashboard and the scan report share. Text only ever enters the
// page as text nodes, so nothing from the network can become markup.

const TONES = {
  dos: "red", ddos: "red", theft: "violet", scan: "amber", mutated: "blue", manual: "blue", heavy: "blue",
  drop: "red", limit: "amber", installed: "green", failed: "red", enforce: "green", observe: "amber",
};

const byId = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  node.append(...children.flat(2).filter((child) => child || child === 0));
  return node;
}

const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const pill = (text, tone = TONES[text] ?? "grey") => html("span", { class: `pill ${tone}` }, text);
const soft = (text) => html("span", { class: "soft" }, text);
const whole = (value) => Math.round(value).toLocaleString("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;
const percent = (share) => `${Math.round(share * 100)}%`;
const clock = (time) => new Date(time * 1000).toLocaleTimeString("en-GB");

function moment(time) {
  const date = new Date(time * 1000);
  const today = date.toDateString() === new Date().toDateString();
  return today ? clock(time) : `${date.toLocaleDateString("sv")} ${clock(time)}`;
}

function duration(seconds) {
  if (seconds < 1) return `${Math.max(0, Math.round(seconds * 1000))} ms`;
  const units = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];
  const [size, unit] = units.find(([size]) => size === 1 || seconds >= 2 * size);
  return `${Math.round(seconds / size)} ${unit}`;
}

function tile(name, value, note, tone = "") {
  return html("div", { class: `card ${tone}` }, soft(name), html("strong", {}, value), soft(note));
}

// Replaces only what changed, so that a refresh takes away no focus, selection or click.
function show(parent, ...nodes) {
  nodes.forEach((node, index) => {
    const old = parent.childNodes[index];
    const container = ["TABLE", "TBODY", "TR"].includes(node.tagName);
    if (!old) parent.append(node);
    else if (container && old.cloneNode().isEqualNode(node.cloneNode())) show(old, ...node.childNodes);
    else if (!old.isEqualNode(node)) old.replaceWith(node);
  });
  while (parent.childNodes.length > nodes.length) parent.lastChild.remove();
}

// `columns` maps a heading to its cell; a heading that starts with ">" is aligned right.
function table(items, columns, whenEmpty, rowAttributes = () => ({})) {
  if (!items.length) return html("p", { class: "empty" }, whenEmpty);
  const cells = (tag, content) =>
    Object.entries(columns).map(([heading, cell]) =>
      html(tag, heading[0] === ">" ? { class: "number" } : {}, content(heading, cell)));
  const head = html("tr", {}, cells("th", (heading) => heading.replace(">", "")));
  const rows = items.map((item) => html("tr", rowAttributes(item), cells("td", (_, cell) => cell(item))));
  return html("table", {}, html("thead", {}, head), html("tbody", {}, rows));
}
