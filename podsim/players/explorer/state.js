// What the user has chosen, and what follows from it. A view is one run, or two with their difference.
const runs = data.runs.map((run) => new Run(run));
const views = data.views.map((view) => ({ ...view, runs: view.runs.map((number) => runs[number]) }));

// `null` stands for the whole run, for all operations or axes, and for no link, node or pair.
const UNCHOSEN = { time: null, operation: null, axis: null, link: null, node: null, pair: null, query: "", unfolded: [] };
const state = { ...UNCHOSEN, view: views[0], colour: "utilisation", window: [0, 1] };

const isPair = () => state.view.runs.length > 1;
const lastTime = () => Math.max(...state.view.runs.map((run) => run.time));
const windowLength = () => state.window[1] - state.window[0];
const onAxis = (run, link) => state.axis === null || run.kindOf(link) === state.axis;
const inRun = (run, words = "in") => (isPair() ? ` ${words} ${isolated(run.name)}` : "");

function setWindow(start, length) {
  const whole = lastTime() || 1;
  length = clamp(length, Math.min(1000, whole), whole);
  start = clamp(start, 0, whole - length);
  state.window = [start, start + length];
}

// At one moment, a link has a rate and no bytes.
const measure = () => (state.colour === "bytes" && state.time !== null ? "rate" : state.colour);
const showValue = (value) => MEASURES[measure()].write(value);
const valuesOf = (run) => run.values(measure(), state.operation, state.time);
const isMoment = () => state.time !== null && measure() !== "stalled";

// The value at the top of the colour scale, which is the same for all runs. It stays put while time moves.
function topValue() {
  if (isMoment() && measure() === "utilisation") return 1;
  const mostIn = (run) => (isMoment() ? run.links.bandwidth : valuesOf(run)).reduce((most, value, link) => (value > most && onAxis(run, link) ? value : most), 0);
  const most = Math.max(...state.view.runs.map(mostIn)) || 1;
  if (MEASURES[measure()].write !== percent) return most;
  const step = 10 ** Math.floor(Math.log10(most));
  return Math.min(1, Math.ceil(most / step - 1e-6) * step);
}

// From links of the two runs that stand for each other, the function that gives the change on each.
function changesOn({ a, b }) {
  const [one] = state.view.runs;
  const [before, after] = state.view.runs.map(valuesOf);
  return (at) => {
    const change = a[at] === NONE || b[at] === NONE || !onAxis(one, a[at]) ? 0 : after[b[at]] - before[a[at]];
    return Math.abs(change) > 1e-9 * before[a[at]] ? change : 0;
  };
}

// The links whose value changes most. Among equals, a rise comes first.
function mostChanged(most) {
  const [{ matches }, changeOf] = [state.view, changesOn(state.view.matches)];
  const rows = highest(matches.a.length, most, (row) => Math.abs(changeOf(row)) * (changeOf(row) > 0 ? 1 + 1e-9 : 1));
  return rows.map((row) => ({ link: matches.a[row], change: changeOf(row) }));
}

const topChange = () => (isMoment() ? topValue() : Math.abs(mostChanged(1)[0]?.change ?? 0));
