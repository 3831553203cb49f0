"use strict";
// Polls the API once a second. Every list is paged, so the work does not grow with the history.

const REFRESH_MS = 1000;
const PAGE = 50;
const SHOWN = 300;

const view = { pages: [], selected: null, refreshes: 0, complaint: "" };

function keepToken(linkOrToken) {
  localStorage.token = linkOrToken.split("#token=").at(-1).trim();
}

function takeTokenFromLink() {
  if (!location.hash.startsWith("#token=")) return;
  keepToken(location.hash);
  history.replaceState(null, "", location.pathname);
}

// Resolves to whether a token was given. Requests that are refused together share one question.
function askForToken() {
  const dialog = byId("token-dialog");
  view.asking ??= new Promise((resolve) => {
    const form = dialog.querySelector("form");
    form.onsubmit = () => { keepToken(form.token.value); resolve(true); };
    dialog.onclose = () => resolve(false);
    dialog.showModal();
  }).finally(() => { view.asking = null; });
  return view.asking;
}

async function call(method, path, body) {
  const response = await fetch(`api/${path}`, {
    method,
    headers: { Authorization: `Bearer ${localStorage.token}`, "Content-Type": "application/json" },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(10_000),
  }).catch(() => { throw new Error("The controller does not answer. This page shows its last known state."); });
  if (response.status === 401 && await askForToken()) return call(method, path, body);
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

const given = (entries) => [...entries].filter(([, value]) => value);
const get = (path, query = {}) => call("GET", `${path}?${new URLSearchParams(given(Object.entries(query)))}`);

function notify(text) {
  Object.assign(byId("notice"), { textContent: text, hidden: !text });
}

async function release(rule) {
  try {
    await call("DELETE", `rules/${rule.id}`);
  } catch (error) {
    view.complaint = error.message;
    setTimeout(() => { view.complaint = ""; }, 6000);
  }
  refresh();
}

function openRuleDialog(source) {
  const dialog = byId("rule-dialog");
  const form = dialog.querySelector("form");
  form.reset();
  form.src.value = source;
  form.onsubmit = (event) => {
    event.preventDefault();
    call("POST", "rules", Object.fromEntries(given(new FormData(form))))
      .then(() => { dialog.close(); refresh(); })
      .catch((error) => { form.querySelector("output").value = error.message; });
  };
  dialog.showModal();
}

function showStatus(status, { samples }) {
  const { packets = 0, stopped = 0 } = samples.at(-1) ?? {};
  const count = (number, noun, plural = `${noun}s`) => `${whole(number)} ${number === 1 ? noun : plural}`;
  document.title = status.open_incidents ? `(${status.open_incidents}) Floodwall` : "Floodwall";
  show(byId("mode"), pill(status.mode === "observe" ? "observing only" : "enforcing", TONES[status.mode]));
  byId("about").textContent = `version ${status.version} · up ${duration(status.time - status.started_at)}`;
  show(byId("tiles"),
    tile("Open incidents", whole(status.open_incidents), `${whole(status.incidents)} on record`, status.open_incidents ? "red" : "green"),
    tile("Live rules", whole(status.rules), `${count(status.stopped_packets, "packet")} stopped`),
    tile("Traffic", compact(Math.round(packets)), `packets a second, ${percent(Math.min(1, stopped / (packets || 1)))} stopped`),
    tile("Hosts", whole(status.hosts), `on ${count(status.switches, "switch", "switches")}`),
    tile("Flows", compact(status.flows), status.shed ? `load shed ${count(status.shed, "time")}` : "no load shed"));
}

function showRules(rules, now) {
  show(byId("rules"), table(rules, {
    Rule: (rule) => soft(String(rule.id)),
    Action: (rule) => pill(rule.rate ? `limit ${whole(rule.rate)}/s` : rule.action, TONES[rule.action]),
    Traffic: (rule) => html("span", { title: [rule.reason, ...rule.peers].join("\n") },
      rule.scope, " ", rule.peers.length > 0 && soft(`${rule.peers.length} let past`)),
    Label: (rule) => pill(rule.label),
    Switch: (rule) => html("span", { class: `key ${TONES[rule.state] ?? "grey"}`, title: rule.note }, rule.state),
    ">Packets": (rule) => whole(rule.packets),
    ">Expires in": (rule) => rule.expires_at ? duration(Math.max(1, rule.expires_at - now)) : soft("never"),
    ">": (rule) => html("button", { "aria-label": `Release rule ${rule.id}`, onclick: () => release(rule) }, "Release"),
  }, "Nothing is blocked or limited.", (rule) => ({ "data-rule": rule.id })));
}

function showIncidents({ incidents, older }, detail) {
  const state = (incident) => incident.ended_at ? soft("ended") : html("span", { class: "key red" }, "open");
  const row = ({ id }) => ({
    "data-incident": id,
    ...selectable(id === detail?.id, () => { view.selected = id; refresh(); }),
  });
  const filtered = byId("address").value || byId("label").value;
  show(byId("incidents"), table(incidents, { ...INCIDENT_COLUMNS, State: state },
    filtered ? "No incident matches." : "No incidents so far.", row));
  show(byId("incident"), detail ? incidentPanel(detail) : html("p", { class: "empty" }, "An incident's reason and images appear here."));
  Object.assign(byId("newer"), { disabled: !view.pages.length, onclick: () => { view.pages.pop(); refresh(); } });
  Object.assign(byId("older"), { disabled: !older, onclick: () => { view.pages.push(older); refresh(); } });
}

function showNetwork(network, hostCount) {
  const tones = { attacker: "red", victim: "amber" };
  show(byId("topology"), topologyChart(network, hostCount, (host) => tones[host.role], byId("topology")));
  byId("host-count").textContent = hostCount > SHOWN ? `the first ${SHOWN} of ${whole(hostCount)}` : "";
  show(byId("hosts"), table(network.hosts, {
    Address: (host) => host.address ?? soft("unknown"),
    MAC: (host) => host.mac,
    Switch: (host) => host.dpid,
    Port: (host) => host.port,
    "Device guess": (host) => host.device ? [host.device, " ", soft(percent(host.device_confidence))] : soft("none yet"),
    ">": (host) => host.address &&
      html("button", { "aria-label": `Block ${host.address}`, onclick: () => openRuleDialog(host.address) }, "Block…"),
  }, "No host has sent anything yet."));
}

async function refresh() {
  const turn = ++view.refreshes;
  const seconds = Number(byId("span").value);
  const filter = { address: byId("address").value.trim(), label: byId("label").value };
  try {
    const [status, traffic, rules, page, switches, links, hosts] = await Promise.all([
      get("status"), get("traffic", { seconds }), get("rules", { limit: SHOWN }),
      get("incidents", { ...filter, limit: PAGE, before: view.pages.at(-1) }),
      get("switches"), get("links"), get("hosts", { limit: SHOWN }),
    ]);
    const id = view.selected ?? page.incidents[0]?.id;
    const detail = id && await get(`incidents/${id}`).catch(() => { view.selected = null; });
    if (turn !== view.refreshes) return;
    const refusal = status.reload_error && `The last reload was refused: ${status.reload_error}`;
    const faults = status.state_faults.map((fault) => `Still guarding, but ${fault}`);
    const warnings = switches.map(({ dpid, warning }) => warning && `Switch ${dpid} ${warning}`);
    notify([view.complaint, refusal, ...faults, ...warnings].filter(Boolean).join("\n"));
    showStatus(status, traffic);
    show(byId("traffic"), trafficChart(traffic, status.time - seconds, status.time, byId("traffic")));
    showRules(rules, status.time);
    showIncidents(page, detail);
    showNetwork({ switches, links, hosts }, status.hosts);
  } catch (error) {
    notify(error.message);
  }
}

async function refreshForever() {
  if (!document.hidden) await refresh();
  setTimeout(refreshForever, REFRESH_MS);
}

for (const dialog of document.querySelectorAll("dialog")) dialog.onreset = () => dialog.close();
for (const id of ["address", "label"]) {
  byId(id).oninput = () => { Object.assign(view, { pages: [], selected: null }); refresh(); };
}
byId("span").oninput = refresh;
byId("add-rule").onclick = () => openRuleDialog("");
addEventListener("hashchange", takeTokenFromLink);
takeTokenFromLink();
refreshForever();
