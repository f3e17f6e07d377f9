// One voxel's data as dots and its fitted curve as a line, for each channel.

const LINE_COLOURS = ["#0b5cad", "#d9822b", "#2a9d78", "#b5588f"];

function formatted(value, digits = 4) {
  return Number.isFinite(value) ? String(Number(value.toPrecision(digits))) : "–";
}

function scale(values, from, to) {
  const finite = values.filter(Number.isFinite);
  const low = Math.min(...finite);
  const span = Math.max(...finite) - low || 1;
  const decade = 10 ** Math.floor(Math.log10(span / 6));
  const step = decade * [1, 2, 5, 10].find((factor) => span / (decade * factor) <= 6.01);
  const ticks = [];
  for (let count = Math.ceil(low / step); count * step <= low + span * 1.001; count++) ticks.push(count * step);
  return { ticks, at: (value) => from + ((to - from) * (value - low)) / span };
}

function drawPlot(svg, plot, traces) {
  const add = (tag, attributes, text = "") => {
    const shape = svg.appendChild(document.createElementNS(svg.namespaceURI, tag));
    for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
    shape.textContent = text;
    return shape;
  };
  const x = scale(plot.measured, 72, 545);
  const y = scale([0, ...traces.flatMap((trace) => [...trace.measured, ...trace.fitted])], 208, 26);
  for (const tick of y.ticks) {
    add("line", { x1: 62, x2: 555, y1: y.at(tick), y2: y.at(tick), stroke: tick ? "#e5e7eb" : "#6b7280" });
    add("text", { x: 57, y: y.at(tick) + 4, "text-anchor": "end" }, formatted(tick));
  }
  for (const tick of x.ticks) add("text", { x: x.at(tick), y: 227, "text-anchor": "middle" }, formatted(tick));
  add("text", { x: 308, y: 245, "text-anchor": "middle" }, plot.label);
  const order = [...plot.drawn.keys()].sort((a, b) => plot.drawn[a] - plot.drawn[b]);
  traces.forEach(({ measured, fitted }, channel) => {
    const colour = LINE_COLOURS[channel % LINE_COLOURS.length];
    const points = order.filter((i) => Number.isFinite(fitted[i])).map((i) => [x.at(plot.drawn[i]), y.at(fitted[i])]);
    if (points.length) add("polyline", { points: points.join(" "), fill: "none", stroke: colour, "stroke-width": 1.6 });
    measured.forEach((value, i) => {
      if (!Number.isFinite(value)) return;
      const dot = add("circle", { cx: x.at(plot.measured[i]), cy: y.at(value), r: 3.2, fill: colour });
      dot.appendChild(add("title", {}, formatted(value, 3)));
    });
    add("text", { x: 72 + 120 * channel, y: 13, fill: colour }, `● ${plot.channels[channel]}${points.length ? " — fit" : ""}`);
  });
}
