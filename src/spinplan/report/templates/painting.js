// From a slice's values to what a canvas shows: colours, hatching for no value, outlines, names and cursors.

const NO_VALUE = {{ no_value | tojson }};
const MASK_COLOUR = "#ffffff";
const REGION_COLOURS = ["#ff5c5c", "#00e5ff", "#ff9de2", "#ffb300", "#76ff03", "#b388ff"];
const LEVELS = 255;
// Names would hide a picture that is narrower than this, in pixels, or that has more regions than that.
const [NARROWEST_NAMED, MOST_NAMED, LONGEST_NAME] = [260, 40, 24];

// The colours of evenly spaced values between the limits. layers.py says why some are spaced logarithmically.
function spacedColours({ palette, logarithmic }, [low, high]) {
  if (!logarithmic || high <= 0) return palette;
  const place = (value) => Math.min((Math.E * value) / high, 1) + Math.log(Math.max((Math.E * value) / high, 1));
  const share = (level) => (place(low + ((high - low) * level) / (LEVELS - 1)) - place(low)) / (place(high) - place(low));
  return palette.map((_, level) => palette[Math.round(share(level) * (LEVELS - 1))]);
}

function fraction(value, [low, high]) {
  return Math.min(Math.max((value - low) / (high - low), 0), 1);
}

// A canvas of one pixel a voxel. `colourOf` gives red, green, blue, or nothing to leave a pixel clear.
function painted(rows, columns, colourOf, alphaOf = () => 1) {
  const image = new ImageData(columns, rows);
  for (let pixel = 0; pixel < rows * columns; pixel++) {
    const colour = colourOf(pixel);
    if (!colour) continue;
    for (let part = 0; part < 3; part++) image.data[4 * pixel + part] = colour[part];
    image.data[4 * pixel + 3] = 255 * alphaOf(pixel);
  }
  const canvas = new OffscreenCanvas(columns, rows);
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

// The pictures of one layer, from the lowest up. Where all of them are clear, the hatching shows.
function layerPictures(description, slice, index, limitsOf, opacity) {
  const [, rows, columns] = description.shape;
  const [layer, values] = [description.layers[index], slice.layers[index]];
  if (layer.codes) return [painted(rows, columns, (pixel) => layer.palette[values[pixel]])];
  const limits = limitsOf(index);
  const colours = spacedColours(layer, limits);
  const colourOf = (pixel) => colours[Math.round(fraction(values[pixel], limits) * (LEVELS - 1))];
  const pictures = [];
  let fade = () => 1;
  if (layer.opacity !== null) {
    const [weights, range] = [slice.layers[layer.opacity], limitsOf(layer.opacity)];
    fade = (pixel) => fraction(weights[pixel], range) || 0;
  }
  // A grey map over grey anatomy could not be told from it.
  const overAnatomy = slice.anatomy && !layer.grey;
  if (overAnatomy || layer.opacity !== null) pictures.push(painted(rows, columns, (pixel) => colourOf(pixel) && [0, 0, 0]));
  if (overAnatomy) {
    const greys = Array.from({ length: 256 }, (_, level) => level && Array(3).fill(((level - 1) * 255) / 254));
    pictures.push(painted(rows * description.zoom, columns * description.zoom, (pixel) => greys[slice.anatomy[pixel]]));
  }
  return [...pictures, painted(rows, columns, colourOf, (pixel) => fade(pixel) * (overAnatomy ? opacity : 1))];
}

// For each number other than 0 in a picture: its border in units of pixels, and the first of its pixels from the top.
function borders(rows, columns, numberAt) {
  const found = new Map();
  for (let y = 0, pixel = 0; y < rows; y++) {
    for (let x = 0; x < columns; x++, pixel++) {
      const number = numberAt(pixel);
      if (!number) continue;
      if (!found.has(number)) found.set(number, { path: new Path2D(), top: [x + 0.5, y] });
      const { path } = found.get(number);
      const edge = (x1, y1, x2, y2) => [path.moveTo(x1, y1), path.lineTo(x2, y2)];
      if (y === 0 || numberAt(pixel - columns) !== number) edge(x, y, x + 1, y);
      if (y === rows - 1 || numberAt(pixel + columns) !== number) edge(x, y + 1, x + 1, y + 1);
      if (x === 0 || numberAt(pixel - 1) !== number) edge(x, y, x, y + 1);
      if (x === columns - 1 || numberAt(pixel + 1) !== number) edge(x + 1, y, x + 1, y + 1);
    }
  }
  return found;
}

// The outlines of a slice's mask, if it leaves anything out, and of its regions.
function outlinesOf(description, slice) {
  const [, rows, columns] = description.shape;
  const outlines = [];
  const coded = description.layers.findIndex((layer) => layer.codes);
  const [status, outside] = [slice.layers[coded], description.layers[coded]?.outside];
  if (status?.includes(outside)) {
    const mask = borders(rows, columns, (pixel) => Number(status[pixel] !== outside)).get(1);
    if (mask) outlines.push({ ...mask, colour: MASK_COLOUR, name: "mask", isMask: true });
  }
  for (const [number, border] of slice.regions ? borders(rows, columns, (pixel) => slice.regions[pixel]) : []) {
    outlines.push({ ...border, colour: REGION_COLOURS[(number - 1) % REGION_COLOURS.length], name: description.regions[number - 1] });
  }
  return outlines;
}

function hatching(context) {
  const tile = new OffscreenCanvas(8, 8).getContext("2d");
  for (let y = 0; y < 8; y++) {
    for (let x = 0; x < 8; x++) {
      tile.fillStyle = NO_VALUE[Number((x + y) % 8 < 2)];
      tile.fillRect(x, y, 1, 1);
    }
  }
  return context.createPattern(tile.canvas, "repeat");
}

// Draws the `frame` of a slice, {left, top, width, height} in voxels, over the whole canvas.
function drawScene(canvas, frame, { rows, columns, pictures, outlines, cursors, sketch }) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  [canvas.width, canvas.height] = [width, height].map((side) => Math.max(Math.round(side * devicePixelRatio), 1));
  const context = canvas.getContext("2d");
  context.scale(canvas.width / width, canvas.height / height);
  context.fillStyle = hatching(context);
  context.fillRect(0, 0, width, height);
  const toScreen = new DOMMatrix().scale(width / frame.width, height / frame.height).translate(-frame.left, -frame.top);
  context.imageSmoothingEnabled = false;
  for (const picture of pictures) context.drawImage(picture, toScreen.e, toScreen.f, columns * toScreen.a, rows * toScreen.d);

  const isLarge = width >= NARROWEST_NAMED;
  const stroke = (path, colour) => {
    const placed = new Path2D();
    placed.addPath(path, toScreen);
    for (const [strokeStyle, lineWidth] of isLarge ? [["#000000a0", 3], [colour, 1.5]] : [[colour, 0.8]]) {
      Object.assign(context, { strokeStyle, lineWidth, lineCap: "square" }).stroke(placed);
    }
  };
  for (const { path, colour } of outlines) stroke(path, colour);
  if (isLarge && outlines.length <= MOST_NAMED) drawNames(context, outlines, toScreen, width);
  for (const { row, column, colour } of cursors) {
    const [across, down] = [Math.max(1, 7 / toScreen.a), Math.max(1, 7 / toScreen.d)];
    const box = new Path2D();
    box.rect(column + (1 - across) / 2, row + (1 - down) / 2, across, down);
    stroke(box, colour);
  }
  if (sketch?.length) stroke(new Path2D(`M${sketch.join("L")}Z`), MASK_COLOUR);
}

// Each name stands above its region, and higher still where it would cover another name.
function drawNames(context, outlines, toScreen, width) {
  Object.assign(context, { font: "600 12px system-ui, sans-serif", strokeStyle: "#000", lineWidth: 3, lineJoin: "round" });
  const taken = [];
  for (const { name, colour, top } of outlines.filter((outline) => !outline.isMask)) {
    const text = name.length > LONGEST_NAME ? `${name.slice(0, LONGEST_NAME - 1)}…` : name;
    const anchor = toScreen.transformPoint({ x: top[0], y: top[1] });
    if (anchor.x < 0 || anchor.x > width || anchor.y < 0) continue;
    const length = context.measureText(text).width;
    const box = { x: Math.min(Math.max(anchor.x - length / 2, 2), width - length - 2), y: Math.max(anchor.y - 4, 12), length };
    const covers = (other) => Math.abs(other.y - box.y) < 13 && box.x < other.x + other.length && other.x < box.x + length;
    const direction = box.y > 60 ? -1 : 1;
    while (taken.some(covers)) box.y += direction * 13;
    taken.push(box);
    context.fillStyle = colour;
    context.strokeText(text, box.x, box.y);
    context.fillText(text, box.x, box.y);
  }
}
