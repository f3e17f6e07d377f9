// The slice viewer. viewer.py describes its data. Text goes into the page only as text, never as markup.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("viewer-data").textContent);
const [sliceCount, rows, columns] = data.shape;
const area = rows * columns;

async function decoded(text, Type) {
  if (!text) return new Type(0);
  const packed = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const planes = new Uint8Array(await new Response(stream).arrayBuffer());
  const size = Type.BYTES_PER_ELEMENT;
  const count = planes.length / size;
  const bytes = new Uint8Array(planes.length);
  for (let byte = 0; byte < size; byte++) {
    for (let i = 0; i < count; i++) bytes[i * size + byte] = planes[byte * count + i];
  }
  return new Type(bytes.buffer);
}

const pictures = await decoded(data.pictures, Uint8Array);
const anatomy = await decoded(data.anatomy, Uint8Array);
const values = await decoded(data.values, Float32Array);
const scales = await decoded(data.scales, Float32Array);
const traces = await decoded(data.traces, Int16Array);
const pixels = await decoded(data.pixels, Uint32Array);
for (let i = 1; i < pixels.length; i++) pixels[i] += pixels[i - 1];

let cursor = { row: rows >> 1, column: columns >> 1 };
let panels = [];
const shown = () => Number(byId("slice").value);
const level = (layer, pixel) => pictures[(layer * data.slices.length + shown()) * area + pixel];

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function buildPanels() {
  byId("panels").replaceChildren();
  panels = data.views[byId("view").selectedIndex][1].map((index) => {
    const layer = data.layers[index];
    const figure = add(byId("panels"), "figure");
    add(figure, "figcaption", { textContent: layer.title, title: layer.title });
    const frame = add(figure, "div", { className: "picture" });
    frame.style.aspectRatio = Math.min(Math.max(columns / (rows * data.aspect), 0.4), 12);
    const zoom = data.zoom || 1;
    const canvas = add(frame, "canvas", { width: columns * zoom, height: rows * zoom, tabIndex: 0 });
    canvas.addEventListener("click", (event) => {
      const box = canvas.getBoundingClientRect();
      const row = ((event.clientY - box.top) / box.height) * rows;
      select(Math.floor(row), Math.floor(((event.clientX - box.left) / box.width) * columns));
    });
    canvas.addEventListener("keydown", stepCursor);
    data.sides?.forEach((side, i) => add(frame, "span", { className: `side ${i ? "top" : "left"}`, textContent: side }));
    addKey(figure, layer);
    return { index, layer, canvas, marker: add(frame, "div", { className: "cursor" }) };
  });
}

function addKey(figure, layer) {
  const colours = layer.palette.map((colour) => `rgb(${colour})`);
  if (layer.labels) {
    for (const [code, label] of Object.entries(layer.labels)) {
      const key = add(figure, "span", { className: "key" });
      add(key, "i").style.background = colours[code];
      key.append(label);
    }
    return;
  }
  add(figure, "div", { className: "bar" }).style.background = `linear-gradient(to right, ${colours})`;
  const [low, high] = layer.limits;
  const ticks = add(figure, "div", { className: "ticks" });
  for (const tick of [low, (low + high) / 2, high]) add(ticks, "span", { textContent: formatted(tick, 6) });
}

function paint() {
  byId("slice-number").value = `${data.slices[shown()]} (0 to ${sliceCount - 1})`;
  const zoom = data.zoom || 1;
  for (const { index, layer, canvas } of panels) {
    const image = new ImageData(canvas.width, canvas.height);
    const strength = layer.labels ? 1 : byId("opacity").value / 100;
    for (let y = 0, at = 0; y < canvas.height; y++) {
      for (let x = 0; x < canvas.width; x++, at++) {
        const pixel = Math.floor(y / zoom) * columns + Math.floor(x / zoom);
        const colour = layer.palette[level(index, pixel) - 1];
        const grey = anatomy[shown() * area * zoom * zoom + at] ?? 0;
        const fade = layer.opacity === null ? 1 : Math.max(level(layer.opacity, pixel) - 1, 0) / 254;
        const alpha = colour ? strength * fade : 0;
        for (let part = 0; part < 3; part++) image.data[4 * at + part] = grey + alpha * ((colour?.[part] ?? 0) - grey);
        image.data[4 * at + 3] = 255;
      }
    }
    canvas.getContext("2d").putImageData(image, 0, 0);
  }
}

// The stored voxel of this slice that is nearest to a pixel, among those that pass a test.
function nearest(row, column, passes = () => true) {
  let best = null;
  pixels.forEach((place, stored) => {
    const pixel = place - shown() * area;
    if (pixel < 0 || pixel >= area) return;
    const found = { stored, row: Math.floor(pixel / columns), column: pixel % columns };
    found.distance = Math.hypot(found.row - row, found.column - column);
    if (passes(found) && !(best?.distance <= found.distance)) best = found;
  });
  return best;
}

function stepCursor(event) {
  const move = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
  if (!move) return;
  event.preventDefault();
  const next = { row: cursor.row + move[0], column: cursor.column + move[1] };
  const ahead = ({ row, column }) => (row - cursor.row) * move[0] + (column - cursor.column) * move[1] > 0;
  const { row, column } = (data.thinned && nearest(next.row, next.column, ahead)) || next;
  select(row, column);
}

function voxelName() {
  let flat = data.origins[shown()] + cursor.row * data.strides[0] + cursor.column * data.strides[1];
  const index = [];
  for (const length of [...data.grid].reverse()) {
    index.unshift(flat % length);
    flat = Math.floor(flat / length);
  }
  return flat ? "No voxel" : index.length ? `Voxel [${index.join(", ")}]` : "The voxel";
}

function select(row, column) {
  cursor = { row: Math.min(Math.max(row, 0), rows - 1), column: Math.min(Math.max(column, 0), columns - 1) };
  let found = nearest(cursor.row, cursor.column);
  const moved = data.thinned && found?.distance > 0;
  // The cursor and the name move with the values, so that no voxel shows another's.
  if (moved) cursor = found;
  else if (found?.distance > 0) found = null;
  for (const { marker } of panels) {
    marker.style.left = `${(100 * (cursor.column + 0.5)) / columns}%`;
    marker.style.top = `${(100 * (cursor.row + 0.5)) / rows}%`;
    marker.style.width = `${100 / columns}%`;
    marker.style.height = `${100 / rows}%`;
  }
  const coded = data.layers.findIndex((layer) => layer.labels);
  const status = data.layers[coded]?.labels[level(coded, cursor.row * columns + cursor.column) - 1];
  const remarks = [status, moved && "the nearest that this file keeps", !found && "no values"].filter(Boolean);
  byId("voxel-name").textContent = voxelName() + (remarks.length ? `: ${remarks.join("; ")}` : "");
  byId("readings").replaceChildren();
  byId("plot").replaceChildren();
  if (found) showVoxel(found.stored);
}

function showVoxel(stored) {
  const entry = (array, row) => array[row * pixels.length + stored];
  data.readings.forEach((label, i) => {
    const row = add(byId("readings"), "tr");
    const error = entry(values, 2 * i + 1);
    add(row, "td", { textContent: label });
    add(row, "td", { textContent: formatted(entry(values, 2 * i)) + (error >= 0 ? ` ± ${formatted(error, 2)}` : "") });
  });
  if (!data.plot) return;
  const count = data.plot.measured.length;
  const length = count + data.plot.drawn.length;
  const channels = data.plot.channels.map((_, channel) => {
    let steps = 0;
    const trace = Array.from({ length }, (_, i) => {
      steps += entry(traces, channel * length + i);
      return steps > data.plot.steps ? NaN : steps * entry(scales, channel);
    });
    return { measured: trace.slice(0, count), fitted: trace.slice(count) };
  });
  drawPlot(byId("plot"), data.plot, channels);
}

function refresh() {
  paint();
  select(cursor.row, cursor.column);
}

for (const [name] of data.views) add(byId("view"), "option", { textContent: name });
byId("view").addEventListener("change", () => {
  buildPanels();
  refresh();
});
byId("slice").addEventListener("input", refresh);
byId("opacity").addEventListener("input", paint);
buildPanels();
cursor = nearest(cursor.row, cursor.column, ({ stored }) => Number.isFinite(values[stored])) ?? cursor;
refresh();
document.body.dataset.ready = "true";
