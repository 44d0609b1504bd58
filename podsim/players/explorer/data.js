// The run's data, what the user has chosen, and time. Times are in ticks, which are picoseconds.
const TICKS = 1e12;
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

const run = await unpack(packed);
const { links } = run.map;
const { operations } = run.traffic;
const { usage } = run;
const { path } = run.timeline;

// `null` stands for the whole run, for all operations or axes, and for no link or pair.
const state = { time: null, operation: null, axis: null, link: null, pair: null, window: [0, run.time || 1] };

const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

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

// A time of the run as it was simulated, without the copies of the first `loops` loops in `copied`.
// `onCopies` is told how many rounds of each were taken out.
function simulated(time, copied, loops = copied.length, onCopies = () => {}) {
  for (let loop = loops - 1; loop >= 0; loop--) {
    const [start, period, most] = copied[loop];
    const copies = clamp(Math.floor((time - start) / period), 0, most);
    onCopies(loop, copies);
    time -= copies * period;
  }
  return time;
}

const frameCount = usage.edges.length - 1;
const frameOf = (simulatedTime) => clamp(countUpTo(usage.edges, simulatedTime) - 1, 0, frameCount - 1);

// From a value for each frame, the function that gives its integral up to any time of the run.
function integral(values, copied) {
  const sums = startsOf(Float64Array.from(values, (value, at) => value * (usage.edges[at + 1] - usage.edges[at])));
  const rounds = [];
  function upTo(time) {
    let sum = 0;
    time = simulated(time, copied, rounds.length, (loop, copies) => (sum += copies * rounds[loop]));
    const frame = frameOf(time);
    return sum + sums[frame] + values[frame] * (time - usage.edges[frame]);
  }
  for (const [start, period] of copied) rounds.push(upTo(start + period) - upTo(start));
  return upTo;
}

// The part of the critical path that is under way at a time.
const partAt = (time) => clamp(countUpTo(path.starts, time) - 1, 0, path.starts.length - 1);
const causeOf = (part) => path.causes[path.cause[part]];

// `compute`, which is run again only when its arguments change.
function remembering(compute) {
  let [last, value] = [null, null];
  return (...given) => {
    if (given.length !== last?.length || given.some((each, at) => each !== last[at])) [last, value] = [given, compute(...given)];
    return value;
  };
}
