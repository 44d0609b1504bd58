// Figures and names, as the report writes them.
const figures = (value) => String(Number(value.toPrecision(4)));
const percent = (share) => `${Number((100 * share).toPrecision(3))}%`;
const signed = (write, amount) => (amount ? `${amount > 0 ? "+" : "−"}${write(Math.abs(amount))}` : "0");
const counted = (count) => count.toLocaleString("en");

function inUnits(value, units) {
  const [name, size] = units.findLast(([, size]) => value >= 0.99995 * size) ?? units[0];
  return `${figures(value / size)} ${name}`;
}

const TIME_UNITS = [["ns", 1e3], ["µs", 1e6], ["ms", 1e9], ["s", 1e12], ["min", 6e13], ["h", 3.6e15]];
const fitsSeconds = (ticks) => ticks < 6e14 && Math.round(ticks / 1e11) % 600 > 0; // Under ten minutes, and not whole ones.
const showTime = (ticks) => (ticks ? inUnits(ticks, fitsSeconds(ticks) ? TIME_UNITS.slice(0, 4) : TIME_UNITS) : "0 s");
const showSize = (bytes) => inUnits(bytes, ["B", "kB", "MB", "GB", "TB", "PB"].map((name, at) => [name, 1000 ** at]));

// A time in enough figures to tell it from one that is `step` later.
function showMoment(ticks, step) {
  const [unit, size] = TIME_UNITS.slice(0, 4).findLast(([, size]) => ticks >= size) ?? TIME_UNITS[0];
  const digits = clamp(Math.ceil(Math.log10(ticks / step)) + 1, 4, 15);
  return ticks ? `${Number((ticks / size).toPrecision(digits))} ${unit}` : "0 s";
}

// A name that runs from right to left would otherwise take the figures and arrows near it along.
const isolated = (name) => (/[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]/.test(name) ? `\u2068${name}\u2069` : name);

// What a map can be coloured by.
const MEASURES = {
  utilisation: { label: "Utilisation", list: "Busiest links", write: percent },
  bytes: { label: "Bytes", list: "Links with most bytes", write: showSize },
  rate: { label: "Rate", list: "Fastest links", write: (rate) => `${showSize(rate)}/s` },
  stalled: { label: "Time stalled", list: "Most stalled links", write: percent },
};
