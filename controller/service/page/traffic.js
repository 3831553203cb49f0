"use strict";
// Packets a second against time, with a mark wherever a rule came or went.

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least);
}

function trafficChart({ samples, marks }, from, to, box) {
  const [width, height] = [box.clientWidth, box.clientHeight];
  const [left, right, top, bottom] = [52, width - 20, 22, height - 28];
  const step = roundStep(Math.max(4, ...samples.map((sample) => sample.packets)) / 4);
  const steps = Math.max(2, ...samples.map((sample) => Math.ceil(sample.packets / step)));
  const x = (time) => left + (right - left) * Math.max(0, time - from) / (to - from);
  const y = (rate) => bottom - (bottom - top) * Math.min(1, rate / (step * steps));
  const range = (count) => [...Array(count + 1).keys()];

  const grid = range(steps).map((index) => [
    svg("line", { class: "grid", x1: left, x2: right, y1: y(index * step), y2: y(index * step) }),
    svg("text", { x: left - 8, y: y(index * step) + 4, "text-anchor": "end" }, compact(index * step)),
  ]);
  const ticks = Math.max(1, Math.floor(width / 170));
  const times = range(ticks).map((index) => {
    const time = from + (to - from) * index / ticks;
    const anchor = index === 0 ? "start" : index === ticks ? "end" : "middle";
    const text = to - from < 10 ? `+${duration(time - from)}` : to - from > 86400 ? moment(time) : clock(time);
    return svg("text", { x: x(time), y: height - 10, "text-anchor": anchor }, text);
  });

  function series(tone, rate) {
    if (!samples.some(rate)) return null;
    const points = samples.map((sample) => `${x(sample.time)},${y(rate(sample))}`).join(" ");
    const floor = `${x(samples.at(-1).time)},${bottom} ${x(samples[0].time)},${bottom}`;
    return svg("g", { class: tone },
      svg("polygon", { class: "area", points: `${points} ${floor}` }),
      svg("polyline", { class: "curve", points }));
  }

  let labelledUpTo = 0;
  const flags = marks.filter((mark) => mark.time >= from).map((mark) => {
    const at = x(mark.time);
    const labelled = at > labelledUpTo;
    if (labelled) labelledUpTo = at + 60;
    return svg("g", { class: TONES[mark.kind] ?? "grey" },
      svg("line", { class: "mark", x1: at, x2: at, y1: top - 4, y2: bottom }),
      svg("circle", { class: "solid", cx: at, cy: top - 4, r: 3 }),
      labelled && svg("text", { class: "halo", x: at, y: top - 11, "text-anchor": "middle" }, mark.kind));
  });

  const readout = svg("text", { class: "halo grey", x: left + 8, y: top + 16 });
  function point(event) {
    const distance = (item) => Math.abs(x(item.time) - event.offsetX);
    const nearest = (items) => items.toSorted((a, b) => distance(a) - distance(b))[0];
    const [sample, mark] = [nearest(samples), nearest(marks)];
    if (mark && distance(mark) < 5) readout.textContent = `${clock(mark.time)} · ${mark.kind} ${mark.text}`;
    else if (sample) readout.textContent =
      `${clock(sample.time)} · ${whole(sample.packets)} arriving, ${whole(sample.stopped)} stopped a second`;
  }

  return svg("svg",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Packets a second", onpointermove: point },
    grid, times,
    series("red", (sample) => sample.stopped),
    series("blue", (sample) => Math.max(0, sample.packets - sample.stopped)),
    flags, readout);
}
