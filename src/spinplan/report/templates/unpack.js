// Reads what packing.py and viewer.py wrote.

async function decoded(text, Type) {
  if (!text) return null;
  const characters = atob(text);
  const packed = new Uint8Array(characters.length);
  for (let i = 0; i < packed.length; i++) packed[i] = characters.charCodeAt(i);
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

// The number that each pattern of 16 bits stands for in half precision.
const HALVES = Float32Array.from({ length: 2 ** 16 }, (_, bits) => {
  const [exponent, fraction] = [(bits >> 10) & 31, (bits & 1023) / 1024];
  const size = exponent ? (1 + fraction) * 2 ** (exponent - 15) : fraction * 2 ** -14;
  return exponent === 31 ? NaN : bits >> 15 ? -size : size;
});

// A slice with one value a pixel in each layer.
async function unpackedPictures(description, packed) {
  const [, rows, columns] = description.shape;
  const layer = async ({ step, values }, index) => {
    const { codes, scale: [origin, unit] } = description.layers[index];
    const stored = await decoded(values, Uint16Array);
    if (codes) return stored;
    const whole = new Float32Array(rows * columns);
    for (let row = 0, pixel = 0; row < rows; row++) {
      const first = Math.floor(row / step) * Math.ceil(columns / step);
      for (let column = 0; column < columns; column++) {
        whole[pixel++] = origin + unit * HALVES[stored[first + Math.floor(column / step)]];
      }
    }
    return whole;
  };
  return {
    ...packed,
    layers: await Promise.all(packed.layers.map(layer)),
    anatomy: await decoded(packed.anatomy, Uint8Array),
    regions: await decoded(packed.regions, Uint16Array),
  };
}

// The voxels of a slice that have numbers: their pixels, and the readings and traces of each by its place among those.
async function unpackedNumbers(packed) {
  const pixels = await decoded(packed.pixels, Uint32Array);
  const values = await decoded(packed.values, Float32Array);
  const scales = await decoded(packed.scales, Float32Array);
  const differences = await decoded(packed.traces, Int16Array);
  for (let i = 1; i < pixels.length; i++) pixels[i] += pixels[i - 1];
  const { plot } = packed;
  const traces = (place) =>
    plot.channels.map((_, channel) => {
      const count = plot.measured.length;
      const length = count + plot.drawn.length;
      let steps = 0;
      const trace = Array.from({ length }, (_, i) => {
        steps += differences[(channel * length + i) * pixels.length + place];
        return steps > plot.steps ? NaN : steps * scales[channel * pixels.length + place];
      });
      return { measured: trace.slice(0, count), fitted: trace.slice(count) };
    });
  const reading = (index, place) => [0, 1].map((part) => values[(2 * index + part) * pixels.length + place]);
  return { pixels, plot, traces, reading };
}
