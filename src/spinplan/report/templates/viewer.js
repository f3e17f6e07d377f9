// The slice viewer of the reports and the app. viewer.py describes its data. Text goes in only as text, never as markup.
{% include "unpack.js" %}

{% include "plot.js" %}

{% include "painting.js" %}


// The deepest zoom still shows so many voxels along the longer side.
const FEWEST_VOXELS = 4;
// A pointer that moves less than this, in pixels of the screen, clicks and does not drag.
const LEAST_DRAG = 4;

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function addKey(parent, background, label) {
  const key = add(parent, "span", { className: "key" });
  add(key, "i").style.background = background;
  key.append(label);
}

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

// `source` has the `description`, and gives the packed `pictures(slice)` and `numbers(slice, pixel)`.
// `host` may have a `state` to start from, `remember(state)`, and `drawn(slice, corners)` to let regions be drawn.
class Viewer {
  constructor(root, source, host = {}) {
    Object.assign(this, { root, source, host, description: source.description, panels: [], turn: 0 });
    [, this.rows, this.columns] = this.description.shape;
    const { start, sideBySide } = this.description;
    this.state = { view: 0, slice: start, cursor: null, sideBySide, ...this.plainView(), ...host.state };
    root.style.setProperty("--shape", clamp(this.columns / (this.rows * this.description.aspect), 0.4, 12));
    this.connectControls();
    this.buildPanels();
    new ResizeObserver(() => this.draw()).observe(root);
    this.ready = this.load();
  }

  plainView() {
    const centre = [this.columns / 2, this.rows / 2];
    return { large: 0, zoom: 1, centre, limits: {}, outlines: true, opacity: this.description.zoom ? 75 : 100 };
  }

  part(id) {
    return this.root.querySelector(`#${id}`);
  }

  limits(index) {
    return this.state.limits[this.description.layers[index].limitsOf] ?? this.description.layers[index].limits;
  }

  change(changes, then) {
    Object.assign(this.state, changes);
    this.host.remember?.(this.state);
    return then.call(this);
  }

  connectControls() {
    const { views, slices, zoom } = this.description;
    const on = (id, event, changes, then) =>
      this.part(id).addEventListener(event, ({ target }) => this.change(changes(target), then));
    for (const [name] of views) add(this.part("view"), "option", { textContent: name });
    this.part("slice").max = slices.length - 1;
    this.part("view-control").hidden = views.length < 2;
    this.part("slice-control").hidden = this.description.shape[0] < 2;
    this.part("opacity-control").hidden = !zoom;
    this.part("draw").hidden = !this.host.drawn;
    on("view", "change", (list) => ({ view: list.selectedIndex, large: 0 }), this.buildPanels);
    on("slice", "input", (slider) => ({ slice: Number(slider.value) }), this.load);
    on("opacity", "input", (slider) => ({ opacity: Number(slider.value) }), this.paint);
    on("outlines", "change", (box) => ({ outlines: box.checked }), this.draw);
    on("side-by-side", "change", (box) => ({ sideBySide: box.checked }), this.buildPanels);
    on("reset", "click", () => this.plainView(), this.buildPanels);
    for (const [id, factor] of [["zoom-in", 2], ["zoom-out", 0.5]]) {
      const onCursor = () => [this.state.cursor.column + 0.5, this.state.cursor.row + 0.5];
      on(id, "click", () => ({ zoom: this.zoomed(factor), centre: onCursor() }), this.draw);
    }
    this.part("draw").addEventListener("click", () => this.setDrawing(!this.isDrawing));
  }

  setDrawing(isDrawing) {
    this.isDrawing = isDrawing;
    this.part("draw").setAttribute("aria-pressed", isDrawing);
    this.root.classList.toggle("drawing", isDrawing);
  }

  zoomed(factor) {
    return clamp(this.state.zoom * factor, 1, Math.max(Math.max(this.rows, this.columns) / FEWEST_VOXELS, 1));
  }

  // The part of the slice that is on the screen, in voxels.
  frame() {
    const { zoom, centre } = this.state;
    const [width, height] = [this.columns / zoom, this.rows / zoom];
    const left = clamp(centre[0] - width / 2, 0, this.columns - width);
    return { left, top: clamp(centre[1] - height / 2, 0, this.rows - height), width, height };
  }

  buildPanels() {
    const { state } = this;
    this.part("view").selectedIndex = state.view;
    for (const id of ["slice", "opacity"]) this.part(id).value = state[id];
    this.part("outlines").checked = state.outlines;
    this.part("side-by-side").checked = state.sideBySide;
    this.root.classList.toggle("side-by-side", state.sideBySide);
    for (const id of ["stage", "panels"]) this.part(id).replaceChildren();
    this.panels = this.description.views[state.view][1].map((index, place) => {
      const layer = this.description.layers[index];
      const figure = add(this.part(state.sideBySide || place === state.large ? "stage" : "panels"), "figure");
      const caption = add(add(figure, "figcaption"), "button", { type: "button", textContent: layer.title, title: "Show this large" });
      caption.addEventListener("click", () => this.change({ large: place, sideBySide: false }, this.buildPanels));
      const frame = add(figure, "div", { className: "picture" });
      const canvas = add(frame, "canvas", { tabIndex: 0, ariaLabel: layer.title });
      this.description.sides?.forEach((side, i) => add(frame, "span", { className: `side ${i ? "top" : "left"}`, textContent: side }));
      this.connectCanvas(canvas);
      return { index, canvas, updateScale: layer.codes ? this.addCodes(figure, index) : this.addScale(figure, index) };
    });
    this.paint();
  }

  addCodes(figure, index) {
    const [keys, layer] = [add(figure, "div"), this.description.layers[index]];
    return () => {
      keys.replaceChildren();
      const found = new Set(this.slice.layers[index]);
      layer.codes.forEach(({ label }, code) => found.has(code) && addKey(keys, `rgb(${layer.palette[code]})`, label));
    };
  }

  addScale(figure, index) {
    const layer = this.description.layers[index];
    const under = add(figure, "div");
    const bar = add(under, "div", { className: "bar" });
    const ticks = add(under, "div", { className: "ticks" });
    const fault = add(under, "div", { className: "fault", role: "alert" });
    const field = (which) =>
      add(ticks, "input", { type: "number", step: "any", ariaLabel: `${which} limit of ${layer.title}` });
    const lower = field("Lower");
    const texts = ["end", "middle", "end"].map((className) => add(ticks, "span", { className }));
    const upper = field("Upper");
    ticks.addEventListener("input", () => {
      const chosen = [lower.valueAsNumber, upper.valueAsNumber];
      fault.textContent = chosen[0] < chosen[1] ? "" : "Give two numbers, the lower limit first.";
      if (!fault.textContent) this.change({ limits: { ...this.state.limits, [layer.limitsOf]: chosen } }, this.paint);
    });
    return () => {
      const [low, high] = this.limits(index);
      bar.style.background = `linear-gradient(to right, ${spacedColours(layer, [low, high]).map((colour) => `rgb(${colour})`)})`;
      if (!ticks.contains(document.activeElement)) [lower.value, upper.value] = [formatted(low, 6), formatted(high, 6)];
      [low, (low + high) / 2, high].forEach((tick, i) => (texts[i].textContent = formatted(tick, 6)));
    };
  }

  connectCanvas(canvas) {
    const pointAt = ({ clientX, clientY }, frame = this.frame()) => {
      const box = canvas.getBoundingClientRect();
      return [frame.left + (frame.width * (clientX - box.left)) / box.width, frame.top + (frame.height * (clientY - box.top)) / box.height];
    };
    let press = null;
    canvas.addEventListener("pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      press = { event, frame: this.frame(), point: pointAt(event), dragged: false };
      this.sketch = this.isDrawing ? [press.point] : null;
    });
    canvas.addEventListener("pointermove", (event) => {
      if (!press) return;
      press.dragged ||= Math.hypot(event.clientX - press.event.clientX, event.clientY - press.event.clientY) > LEAST_DRAG;
      if (!press.dragged) return;
      const { frame, point } = press;
      const [x, y] = pointAt(event, frame);
      this.sketch?.push([x, y]);
      const centre = [frame.left + frame.width / 2 + point[0] - x, frame.top + frame.height / 2 + point[1] - y];
      this.change(this.sketch ? {} : { centre }, this.draw);
    });
    canvas.addEventListener("pointerup", (event) => {
      const [corners, wasClick] = [this.sketch, press && !press.dragged];
      press = this.sketch = null;
      if (wasClick) return this.select(...pointAt(event).map(Math.floor).reverse());
      if (!corners) return;
      this.setDrawing(false);
      this.draw();
      this.host.drawn(this.description.slices[this.state.slice], corners);
    });
    canvas.addEventListener("pointercancel", () => (press = this.sketch = null));
    canvas.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return; // A plain wheel scrolls the page. A pinch counts as Ctrl.
      event.preventDefault();
      const [frame, [x, y], zoom] = [this.frame(), pointAt(event), this.zoomed(2 ** clamp(-event.deltaY / 100, -0.5, 0.5))];
      const shrink = this.state.zoom / zoom;
      const centre = [x + (frame.left + frame.width / 2 - x) * shrink, y + (frame.top + frame.height / 2 - y) * shrink];
      this.change({ zoom, centre }, this.draw);
    }, { passive: false });
    canvas.addEventListener("keydown", (event) => {
      const move = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
      if (!move) return;
      event.preventDefault();
      this.select(this.state.cursor.row + move[0], this.state.cursor.column + move[1]);
    });
  }

  // Runs `work`, which may wait for data. It is given a test of whether nothing newer has been asked for since.
  async latest(work) {
    const turn = ++this.turn;
    this.root.ariaBusy = "true";
    try {
      await work(() => turn === this.turn);
    } catch (error) {
      this.part("voxel-name").textContent = `This could not be loaded: ${error.message}`;
      throw error;
    } finally {
      if (turn === this.turn) this.root.ariaBusy = "false";
    }
  }

  // Brings the pictures and the voxel's numbers up to date with the state. `afresh` is for a source that has changed.
  load(afresh = false) {
    this.isStale ||= afresh;
    return this.latest(async (isLatest) => {
      const number = this.description.slices[this.state.slice];
      if (this.isStale || this.slice?.number !== number) {
        const slice = await unpackedPictures(this.description, await this.source.pictures(number));
        if (!isLatest()) return;
        Object.assign(this, { slice: { ...slice, number, outlines: outlinesOf(this.description, slice) }, isStale: false, kept: null });
        this.state.cursor ??= this.firstCursor();
        this.part("slice-number").value = `${number} (0 to ${this.description.shape[0] - 1})`;
        this.showLegend();
        this.paint();
      }
      const { row, column } = this.state.cursor;
      const numbers = await unpackedNumbers(await this.source.numbers(number, row * this.columns + column));
      if (isLatest()) this.showVoxel(numbers);
    });
  }

  select(row, column) {
    return this.change({ cursor: { row: clamp(row, 0, this.rows - 1), column: clamp(column, 0, this.columns - 1) } }, this.load);
  }

  // Of some pixels, the place of the one that is nearest to a row and a column; −1 if there are none.
  nearest(pixels, { row, column }) {
    let [best, least] = [-1, Infinity];
    pixels.forEach((pixel, place) => {
      const distance = (Math.floor(pixel / this.columns) - row) ** 2 + ((pixel % this.columns) - column) ** 2;
      if (distance < least) [best, least] = [place, distance];
    });
    return best;
  }

  placeOf(pixel) {
    return { row: Math.floor(pixel / this.columns), column: pixel % this.columns };
  }

  // The voxel with a value that is nearest to the middle, and in a region if there is one.
  firstCursor() {
    const middle = { row: this.rows >> 1, column: this.columns >> 1 };
    const values = this.slice.layers[this.description.views[0][1][0]];
    const valued = [...values.keys()].filter((pixel) => Number.isFinite(values[pixel]));
    const labelled = valued.filter((pixel) => this.slice.regions?.[pixel]);
    const pixels = labelled.length ? labelled : valued;
    return pixels.length ? this.placeOf(pixels[this.nearest(pixels, middle)]) : middle;
  }

  paint() {
    if (!this.slice) return;
    for (const panel of this.panels) {
      panel.pictures = layerPictures(this.description, this.slice, panel.index, (index) => this.limits(index), this.state.opacity / 100);
      panel.updateScale();
    }
    this.draw();
  }

  draw() {
    if (!this.slice) return;
    const { rows, columns, sketch, state } = this;
    const cursors = [...(this.kept ? [{ ...this.kept, colour: "#ffb300" }] : []), { ...state.cursor, colour: "#ffffff" }];
    const outlines = state.outlines ? this.slice.outlines : [];
    this.root.classList.toggle("zoomed", state.zoom > 1);
    for (const { canvas, pictures } of this.panels) {
      if (canvas.clientWidth) drawScene(canvas, this.frame(), { rows, columns, pictures, outlines, cursors, sketch });
    }
  }

  showLegend() {
    const [legend, [ground, stripes]] = [this.part("legend"), NO_VALUE];
    legend.replaceChildren();
    addKey(legend, `repeating-linear-gradient(135deg, ${stripes} 0 1.5px, ${ground} 1.5px 5px)`, "no value");
    if (this.slice.anatomy) addKey(legend, "linear-gradient(to right, #000, #fff)", "anatomy alone: no value");
    for (const { name, colour } of this.slice.outlines.slice(0, MOST_NAMED)) addKey(legend, colour, name);
  }

  // A voxel's indices, its region and its status.
  identity({ row, column }) {
    const { grid, layers, regions } = this.description;
    const pixel = row * this.columns + column;
    let flat = this.slice.origin + row * this.slice.strides[0] + column * this.slice.strides[1];
    const index = [];
    for (const length of [...grid].reverse()) {
      index.unshift(flat % length);
      flat = Math.floor(flat / length);
    }
    if (flat) return { name: "No voxel", isEmpty: true };
    const coded = layers.findIndex((layer) => layer.codes);
    const code = this.slice.layers[coded]?.[pixel];
    const status = layers[coded]?.codes[code];
    const region = regions[this.slice.regions?.[pixel] - 1];
    const name = (index.length ? `Voxel [${index.join(", ")}]` : "The voxel") + (region ? ` in ${region}` : "");
    const isEmpty = status ? layers[coded].empty.includes(code) : this.slice.layers.every((values) => Number.isNaN(values[pixel]));
    return { name: status ? `${name}: ${status.label}` : name + (isEmpty ? ": no values" : ""), meaning: status?.meaning, isEmpty };
  }

  // The name and the status are always the clicked voxel's. Another's numbers stand under that voxel's own name.
  showVoxel(numbers) {
    const { cursor } = this.state;
    const { name, meaning, isEmpty } = this.identity(cursor);
    let place = numbers.pixels.indexOf(cursor.row * this.columns + cursor.column);
    this.kept = null;
    if (place < 0 && !isEmpty) {
      place = this.nearest(numbers.pixels, cursor);
      this.kept = place < 0 ? null : this.placeOf(numbers.pixels[place]);
    }
    this.part("voxel-name").textContent = name;
    this.part("meaning").textContent = meaning ?? "";
    this.part("kept").hidden = !this.kept;
    this.part("kept").textContent = this.kept ? `The nearest whose numbers this file keeps (orange). ${this.identity(this.kept).name}` : "";
    for (const id of ["readings", "plot"]) this.part(id).replaceChildren();
    this.draw();
    if (place < 0) return;
    this.description.readings.forEach((label, index) => {
      const [value, error] = numbers.reading(index, place);
      const row = add(this.part("readings"), "tr");
      add(row, "td", { textContent: label });
      add(row, "td", { textContent: formatted(value) + (error >= 0 ? ` ± ${formatted(error, 2)}` : "") });
    });
    if (numbers.plot) drawPlots(this.part("plot"), numbers.plot, numbers.traces(place));
  }
}
