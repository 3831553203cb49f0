// One capture of the scan report.

function showCapture(capture) {
  const title = html("h2", { class: "wide" }, capture.file);
  const fault = (tone, text) => html("p", { class: `card wide fault ${tone}` }, text);
  if (capture.error) {
    document.body.append(html("main", {}, title, fault("red", `Not scanned: ${capture.error}`)));
    return;
  }
  const { samples, incidents, warnings, packets, stopped_packets: stopped } = capture;
  const [plot, list] = [html("div", { class: "plot" }), html("div", { class: "scroll" })];
  const panel = html("section", { class: "card" });
  const ruled = incidents.filter((incident) => incident.enforced);
  const calm = warnings.length ? "amber" : "green";
  document.body.append(html("main", {},
    title,
    warnings.map((warning) => fault("amber", `Warning: ${warning}`)),
    html("section", { class: "tiles wide" },
      tile("Incidents", whole(incidents.length), `${whole(ruled.length)} with a rule`, incidents.length ? "red" : calm),
      tile("Packets", whole(packets), `${whole(capture.ip_packets)} of them IP`),
      tile("Would be stopped", whole(stopped), `${percent(stopped / (packets || 1))} of all packets`),
      tile("Flows", whole(capture.flows), `${whole(capture.mutated_flows)} mutated`)),
    samples.length > 1 && html("section", { class: "card wide" },
      html("header", {},
        html("h2", { class: "grow" }, "Packets a second"),
        html("span", { class: "key blue" }, "passed"),
        html("span", { class: "key red" }, "stopped")),
      plot),
    incidents.length > 0 && [
      html("section", { class: "card" }, html("header", {}, html("h2", {}, "Incidents")), list),
      panel,
    ]));

  function select(chosen) {
    const row = (incident) => selectable(incident === chosen, () => select(incident));
    show(list, table(incidents, INCIDENT_COLUMNS, "", row));
    show(panel, incidentPanel(chosen));
  }
  if (incidents.length) select(incidents[0]);

  const marks = ruled.map(({ detected_at, action, scope }) => ({ time: detected_at, kind: action, text: scope }));
  const draw = () => show(plot, trafficChart({ samples, marks }, samples[0].time, samples.at(-1).time, plot));
  if (plot.isConnected) new ResizeObserver(draw).observe(plot);
}
