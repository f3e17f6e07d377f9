// Data as dots and a fitted curve as a line. Each channel has its own panel, and so its own axis.

const LINE_COLOURS = ["#0b5cad", "#d9822b", "#2a9d78", "#b5588f"];
// In pixels. A wider plot would have to shrink too far in print.
const WIDEST_PLOT = 480;

function formatted(value, digits = 4) {
  return Number.isFinite(value) ? String(Number(value.toPrecision(digits))) : "–";
}

function scale(values, from, to, mostTicks) {
  const finite = values.filter(Number.isFinite);
  const low = Math.min(...finite);
  const span = Math.max(...finite) - low || 1;
  const decade = 10 ** Math.floor(Math.log10(span / mostTicks));
  const step = decade * [1, 2, 5, 10].find((factor) => span / (decade * factor) <= mostTicks + 0.01);
  const ticks = [];
  for (let count = Math.ceil(low / step); count * step <= low + span * 1.001; count++) ticks.push(count * step);
  return { ticks, at: (value) => from + ((to - from) * (value - low)) / span };
}

function addShape(parent, tag, attributes, text = "") {
  const shape = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  shape.textContent = text;
  return shape;
}

// One unit of the drawing is one pixel of the screen, so text has the same size on any screen.
function drawPlots(parent, plot, traces) {
  const [width, height] = [Math.min(Math.max(parent.clientWidth, 280), WIDEST_PLOT), traces.length > 1 ? 160 : 220];
  const order = [...plot.drawn.keys()].sort((a, b) => plot.drawn[a] - plot.drawn[b]);
  traces.forEach(({ measured, fitted }, channel) => {
    const svg = addShape(parent, "svg", { viewBox: `0 0 ${width} ${height}` });
    const colour = LINE_COLOURS[channel % LINE_COLOURS.length];
    const x = scale(plot.measured, 72, width - 18, Math.floor(width / 75));
    const y = scale([0, ...measured, ...fitted], height - 42, 26, Math.floor(height / 40));
    for (const tick of y.ticks) {
      addShape(svg, "line", { x1: 62, x2: width - 8, y1: y.at(tick), y2: y.at(tick), stroke: tick ? "#e5e7eb" : "#6b7280" });
      addShape(svg, "text", { class: "level", x: 57, y: y.at(tick) + 4, "text-anchor": "end" }, formatted(tick));
    }
    for (const tick of x.ticks) addShape(svg, "text", { x: x.at(tick), y: height - 23, "text-anchor": "middle" }, formatted(tick));
    addShape(svg, "text", { x: (width + 54) / 2, y: height - 6, "text-anchor": "middle" }, plot.label);
    const points = order.filter((i) => Number.isFinite(fitted[i])).map((i) => [x.at(plot.drawn[i]), y.at(fitted[i])]);
    const line = { fill: "none", stroke: colour, "stroke-width": 1.6 };
    if (points.length && plot.joined) addShape(svg, "polyline", { ...line, points: points.join(" ") });
    else if (points.length) addShape(svg, "path", { ...line, d: points.map((at) => `M${at}m-4,-4l8,8m0,-8l-8,8`).join("") });
    measured.forEach((value, i) => {
      if (!Number.isFinite(value)) return;
      const dot = addShape(svg, "circle", { cx: x.at(plot.measured[i]), cy: y.at(value), r: 3.2, fill: colour });
      addShape(dot, "title", {}, formatted(value, 3));
    });
    const fit = points.length ? ` ${plot.joined ? "—" : "×"} fit` : "";
    addShape(svg, "text", { x: 72, y: 14, fill: colour }, `● ${plot.channels[channel]}${fit}`);
  });
}
