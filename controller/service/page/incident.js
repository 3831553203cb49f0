"use strict";
// An incident as a table row, and in full with the images that the networks judged.

const manual = (incident) => incident.label === "manual";
const sourceOf = (incident) => incident.source ?? soft(manual(incident) ? "anywhere" : "many sources");
const victimOf = (incident) => incident.victim ?? soft(manual(incident) ? "anywhere" : "various hosts");

function actionOf({ action, enforced, failure }) {
  if (failure) return pill(`${action} failed`, "grey");
  return enforced || action === "alert" ? pill(action) : pill(`would ${action}`, "grey");
}

const INCIDENT_COLUMNS = {
  Detected: (incident) => moment(incident.detected_at),
  Label: (incident) => pill(incident.label),
  From: sourceOf,
  To: victimOf,
  Action: actionOf,
};

function selectable(selected, select) {
  return {
    tabindex: 0,
    "aria-current": selected,
    onclick: select,
    onkeydown: (event) => event.key === "Enter" && select(),
  };
}

// `pixels` is a square RGB image, row by row, in base64.
function picture(pixels, description, style = "") {
  const rgb = Uint8Array.from(atob(pixels), (byte) => byte.charCodeAt(0));
  const side = Math.sqrt(rgb.length / 3);
  const image = new ImageData(side, side);
  image.data.fill(255);
  rgb.forEach((value, index) => { image.data[index + Math.floor(index / 3)] = value; });
  const attributes = { class: style, role: "img", "aria-label": description, "data-pixels": pixels };
  const canvas = html("canvas", { width: side, height: side, ...attributes });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

function sizeBars({ before, after }) {
  const largest = Math.max(...before.sizes.map(Math.abs), ...after.sizes.map(Math.abs));
  const bars = (sizes, tone, shift) => sizes.map((size, index) => {
    const height = 27 * Math.abs(size) / largest;
    return svg("rect", { class: `solid ${tone}`, x: 10.5 * index + shift, y: size > 0 ? 28 - height : 28, width: 4, height });
  });
  return svg("svg", { class: "sizes", viewBox: "0 0 168 56", role: "img", "aria-label": "Packet sizes" },
    svg("line", { class: "grid", x1: 0, x2: 168, y1: 28, y2: 28 }),
    bars(before.sizes, "grey", 0), bars(after.sizes, "blue", 4.4));
}

function evidenceOf({ window, flows }) {
  const figure = (content, caption) => html("figure", {}, content, html("figcaption", {}, caption));
  const pair = (flow) => html("div", { class: "pair" },
    figure(picture(flow.before.pixels, "Flow image as seen"), "seen"),
    figure(picture(flow.after.pixels, "Flow image after denoising"), "denoised"),
    figure(sizeBars(flow), ["sizes ", html("span", { class: "key grey" }, "seen"), " ", html("span", { class: "key blue" }, "denoised")]));
  return html("div", { class: "evidence" },
    window && html("div", {},
      html("h3", {}, "Window"),
      figure(picture(window, "Window image", "window"), "48 records × 16 features")),
    flows.length > 0 && html("div", {}, html("h3", {}, "Mutated flows"), flows.map(pair)));
}

function incidentPanel(incident) {
  const facts = {
    Traffic: incident.scope,
    "Top sources": !incident.source && incident.sources.slice(0, 6).join(", "),
    [manual(incident) ? "Added" : "Detected"]: moment(incident.detected_at) +
      (manual(incident) ? "" : `, ${duration(incident.detected_at - incident.started_at)} after it began`),
    [incident.released ? "Released" : "Ended"]: incident.ended_at && moment(incident.ended_at),
    Refused: incident.failure,
  };
  return html("div", { class: "incident" },
    html("header", {},
      html("h2", {}, `Incident ${incident.id}`), pill(incident.label), actionOf(incident),
      html("span", { class: "grow" }), incident.evidence.window && soft(`${percent(incident.confidence)} confident`)),
    html("p", {}, incident.reason),
    html("dl", {}, Object.entries(facts).filter(([, fact]) => fact)
      .map(([name, fact]) => [html("dt", {}, name), html("dd", {}, fact)])),
    evidenceOf(incident.evidence));
}
