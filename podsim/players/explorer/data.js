// Reading the page's data, and the helpers that all the scripts share. Times are in ticks, which are picoseconds.
const TICKS = 1e12;
const NONE = -1;
const TYPES = { uint8: Uint8Array, int32: Int32Array, float32: Float32Array, float64: Float64Array };

// The same data, with the typed arrays and rows that packing.py packed.
async function unpack(value) {
  if (Array.isArray(value)) return Promise.all(value.map(unpack));
  if (value === null || typeof value !== "object") return value;
  if (!value.$type) return Object.fromEntries(await unpack(Object.entries(value)));
  const text = atob(value.data);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  if (value.$type === "json") return new Response(stream).json();
  const array = new TYPES[value.$type](await new Response(stream).arrayBuffer());
  if (value.steps) for (let at = 1; at < array.length; at++) array[at] += array[at - 1];
  return array;
}

const data = await unpack(packed);

const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const total = (rows) => rows.reduce((sum, row) => sum + row.bytes, 0);

// How many of some rising values are at most `value`.
function countUpTo(values, value) {
  let [low, high] = [0, values.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] <= value) low = middle + 1;
    else high = middle;
  }
  return low;
}

// Where each of some runs starts when they lie end to end, and then where the last one ends.
function startsOf(lengths) {
  const starts = new Float64Array(lengths.length + 1);
  for (let at = 0; at < lengths.length; at++) starts[at + 1] = starts[at] + lengths[at];
  return starts;
}

// Up to `most` of the numbers below `count` whose score is above 0, the highest first.
function highest(count, most, score) {
  const best = [];
  for (let each = 0; each < count; each++) {
    const value = score(each);
    if (!(value > (best[most - 1]?.[1] ?? 0))) continue;
    best.push([each, value]);
    best.sort((a, b) => b[1] - a[1]).splice(most);
  }
  return best.map(([each]) => each);
}

// `compute`, which is run again only when its arguments change.
function remembering(compute) {
  let [last, value] = [null, null];
  return (...given) => {
    if (given.length !== last?.length || given.some((each, at) => each !== last[at])) [last, value] = [given, compute(...given)];
    return value;
  };
}

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}
