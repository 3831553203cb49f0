"use strict";
// The network as a radial tree: the best-connected switch in the middle and hosts on the rim.

const MAX_DRAWN_HOSTS = 120;
const MAX_NAMED_HOSTS = 18;

function spanningTree(switches, links, hosts) {
  const nodes = new Map(switches.map(({ dpid }) => [dpid, { dpid, peers: [], children: [] }]));
  for (const { a, b } of links) {
    nodes.get(a.dpid)?.peers.push(b.dpid);
    nodes.get(b.dpid)?.peers.push(a.dpid);
  }
  const roots = [];
  for (const root of [...nodes.values()].sort((a, b) => b.peers.length - a.peers.length)) {
    if (root.reached) continue;
    root.reached = true;
    roots.push(root);
    const queue = [root];
    for (const node of queue) {
      for (const peer of node.peers.map((dpid) => nodes.get(dpid))) {
        if (!peer || peer.reached) continue;
        peer.reached = true;
        node.children.push(peer);
        queue.push(peer);
      }
    }
  }
  const leaves = hosts.filter((host) => nodes.has(host.dpid)).map((host) => ({ host, children: [] }));
  for (const leaf of leaves) nodes.get(leaf.host.dpid).children.push(leaf);
  return { nodes, leaves, root: roots.length === 1 ? roots[0] : { children: roots } };
}

// Gives each node its depth, and a place on the rim in the middle of its leaves.
function place(node, depth, firstLeaf) {
  let next = firstLeaf + (node.children.length ? 0 : 1);
  for (const child of node.children) next = place(child, depth + 1, next);
  Object.assign(node, { depth, turn: (firstLeaf + next) / 2 });
  return next;
}

function topologyChart({ switches, links, hosts }, hostCount, toneOf, box) {
  if (!switches.length) return html("p", { class: "empty" }, "No switch is connected yet.");
  const [width, height] = [box.clientWidth, box.clientHeight];
  const involvedFirst = hosts.toSorted((a, b) => !toneOf(a) - !toneOf(b));
  const drawn = involvedFirst.slice(0, MAX_DRAWN_HOSTS).sort((a, b) => a.port - b.port || a.mac.localeCompare(b.mac));
  const { nodes, leaves, root } = spanningTree(switches, links, drawn);
  const turns = place(root, 0, 0);
  const rim = 1 + Math.max(...[...nodes.values()].map((node) => node.depth));
  for (const node of [...nodes.values(), ...leaves]) {
    const [angle, reach] = [2 * Math.PI * node.turn / turns, node.host ? 1 : node.depth / rim];
    node.x = width / 2 + Math.sin(angle) * reach * Math.max(40, width / 2 - 105);
    node.y = height / 2 - 6 - Math.cos(angle) * reach * (height / 2 - 24);
  }

  const line = (a, b, style) => a && b && svg("line", { class: style, x1: a.x, y1: a.y, x2: b.x, y2: b.y });
  const hostMarks = leaves.map((leaf) => {
    const { host, x, y } = leaf;
    const [tone, name, side] = [toneOf(host), host.address ?? host.mac, x < width / 2 - 1 ? -1 : 1];
    const few = leaves.length <= MAX_NAMED_HOSTS;
    return [
      line(nodes.get(host.dpid), leaf, tone === "red" ? "link red" : "link"),
      svg("g", { class: tone ?? "grey" },
        svg("title", {}, [name, host.mac, host.device].filter(Boolean).join("\n")),
        svg("circle", { class: "solid", cx: x, cy: y, r: tone ? 7 : few ? 5 : 3 }),
        (few || tone) &&
          svg("text", { class: "halo", x: x + 11 * side, y: y + 4, "text-anchor": side < 0 ? "end" : "start" }, name)),
    ];
  });
  const half = nodes.size > 12 ? 9 : 14;
  const switchMarks = [...nodes.values()].map(({ dpid, x, y }) =>
    svg("g", { class: "blue" },
      svg("title", {}, `switch ${dpid}`),
      svg("rect", { class: "solid", x: x - half, y: y - half * 0.75, width: 2 * half, height: 1.5 * half, rx: 5 }),
      svg("text", { class: "inverse", x, y: y + 4, "text-anchor": "middle" }, dpid.slice(-2))));

  return svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Topology" },
    links.map(({ a, b }) => line(nodes.get(a.dpid), nodes.get(b.dpid), "trunk")),
    hostMarks, switchMarks,
    hostCount > leaves.length &&
      svg("text", { x: 16, y: height - 10 }, `${leaves.length} of ${whole(hostCount)} hosts`));
}
