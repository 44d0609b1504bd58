// The controls. Each changes the state, and all is then drawn from that.
const PLAY_MILLISECONDS = 12000; // For the stretch that the timeline shows.
const NUDGES = 1000; // Presses of a key that take the cursor across that stretch.
const LEAST_PART = 12; // Pixels. Step closes in on a part of the critical path that is shorter.
let isDrawPending = false;
let playing = null;
let [maps, timelines] = [[], []];

function change(changes = {}) {
  Object.assign(state, changes);
  if (isDrawPending) return;
  isDrawPending = true;
  requestAnimationFrame(draw);
}

function draw() {
  isDrawPending = false;
  byId("caption").textContent = caption();
  byId("measure").textContent = MEASURES[measure()].label;
  byId("limit").textContent = showValue(topValue());
  for (const id of ["operation", "axis", "colour"]) byId(id).value = state[id] ?? "";
  byId("find").value = state.query;
  byId("scrub").value = state.time === null ? 0 : (1000 * (state.time - state.window[0])) / windowLength();
  byId("play").textContent = playing ? "Pause" : "Play";
  if (isPair()) for (const map of maps) refill(map.canvas.closest("figure").firstChild, [...element("p", ...map.caption()).childNodes]);
  if (isPair()) for (const { canvas, run } of timelines) refill(canvas.previousSibling, [element("strong", isolated(run.name)), new Text(` ${pathWords(run)}`)]);
  drawPanel();
  for (const each of [...timelines, ...maps]) if (each.canvas.clientHeight) each.draw();
}

function pathWords(run) {
  if (state.time === null || !run.path.starts.length) return "";
  return state.time > run.time ? "has ended." : `Critical path: ${run.partWords(run.partAt(state.time))}.`;
}

function caption() {
  const [[run], chosen] = [state.view.runs, state.operation && isolated(state.operation)];
  if (state.time === null) {
    if (chosen && measure() === "stalled") return `The map shows all stalls on the links that ${chosen} uses.`;
    if (isPair()) return chosen ? `The maps show ${chosen}, while it ran.` : "The maps show the whole runs, on one scale.";
    return chosen ? `The map shows ${chosen}, over the ${showTime(run.traffic.secondsOf(state.operation) * TICKS)} that it ran.` : `The map shows the whole run, ${showTime(run.time)}.`;
  }
  const only = !isMoment() ? ", with the stalls of the whole run" : chosen ? `, all traffic on the links that ${chosen} uses` : "";
  return `At ${showMoment(state.time, windowLength() / NUDGES)}${only}. ${isPair() ? "" : pathWords(run)}`.trim();
}

// A link, a node or neither.
function choose({ link = null, node = null }) {
  change({ link, node, pair: null, query: "" });
  const map = maps.find((each) => chosenPlaces(each).length);
  map?.reveal(chosenPlaces(map)[0]);
}

function toggleOperation(title) {
  if (state.view.runs.some((run) => run.traffic.numbers.has(title))) change({ operation: state.operation === title ? null : title, pair: null });
}

// Zoom about what is chosen, so that it stays in view.
function zoomMaps(factor) {
  const map = maps.find((each) => chosenPlaces(each).length) ?? maps[0];
  const [[place], { width, height }] = [chosenPlaces(map), map.projection()];
  if (place) map.pan(width / 2 - place[0], height / 2 - place[1]);
  map.zoom(factor);
  if (camera.zoom === 1) Object.assign(camera, FITTED);
}

const zoomTime = (factor, about) => setWindow(about - (about - state.window[0]) / factor, windowLength() / factor);
const cursorOrMiddle = () => clamp(state.time ?? state.window[0] + windowLength() / 2, ...state.window);

// Go to a time, and bring it into the timeline.
function goTo(time) {
  playing = null;
  time = clamp(time, 0, lastTime());
  if (time < state.window[0] || time > state.window[1]) setWindow(time - windowLength() / 2, windowLength());
  change({ time });
}

const nudge = (steps) => goTo((state.time ?? state.window[0]) + (steps * windowLength()) / NUDGES);
const stretchOf = ({ path }, part) => ({ middle: (path.starts[part] + path.ends[part]) / 2, length: path.ends[part] - path.starts[part] });

function closeIn({ middle, length }) {
  setWindow(middle - 5.5 * length, 11 * length);
  goTo(middle);
}

// To the next part of any run's critical path, or the one before.
function stepBy(way) {
  const partIn = (run) => (state.time === null ? 0 : (state.time > run.time ? run.path.starts.length : run.partAt(state.time)) + way);
  const stretches = state.view.runs.map((run) => stretchOf(run, partIn(run))).filter(({ length }) => length);
  const [next] = stretches.sort((a, b) => way * (a.middle - b.middle));
  if (!next) return;
  const share = next.length / windowLength();
  if (share > 1 || share * timelines[0].plotWidth() < LEAST_PART) closeIn(next);
  else goTo(next.middle);
}

// Close in on the longest part of the critical path that has some operation and limit.
function showLongest(run, title, limit) {
  const { causes, cause, starts, ends } = run.path;
  const isWanted = causes.map((each) => each.limit === limit && run.titleOf(each.operation) === title);
  const [part] = highest(cause.length, 1, (each) => isWanted[cause[each]] * (ends[each] - starts[each]));
  closeIn(stretchOf(run, part));
}

function togglePlay() {
  if (playing) return goTo(state.time);
  const isInside = state.time !== null && state.time >= state.window[0] && state.time < state.window[1];
  const turn = (playing = { last: performance.now() });
  change({ time: isInside ? state.time : state.window[0] });
  requestAnimationFrame(function advance() {
    if (playing !== turn) return;
    const now = performance.now();
    const time = Math.min(state.window[1], state.time + (windowLength() * (now - turn.last)) / PLAY_MILLISECONDS);
    turn.last = now;
    if (time === state.window[1]) playing = null;
    change({ time });
    requestAnimationFrame(advance);
  });
}

function showWhole() {
  playing = null;
  setWindow(0, Infinity);
  change({ time: null });
}

function describeMap(map, x, y) {
  const [{ node, link }, run] = [map.pick(x, y), map.run ?? state.view.runs[0]];
  if (node !== null) return map.run ? run.nodeFigures(node) : run.nodeFigures(node).split("\n")[0];
  if (link === null) return null;
  const id = map.idOf(link);
  const owner = [run, ...state.view.runs].find((each) => each.find(id) !== NONE);
  const when = isMoment() ? `at ${showTime(state.time)}` : measure() === "stalled" ? "stalled" : state.operation && `in ${isolated(state.operation)}`;
  return [owner.linkName(owner.find(id)), ...(when ? [`${valueWords(id)} ${when}`] : []), ...linkLines(id)].join("\n");
}

const thenDraw = (action) => (...given) => (action(...given), change());
const resizes = new ResizeObserver(() => change());

function newCanvas(id, index, label) {
  const canvas = Object.assign(element("canvas"), { id: index ? `${id}-${index + 1}` : id, className: id, role: "img", ariaLabel: label });
  resizes.observe(canvas);
  return canvas;
}

function addMap(make) {
  const map = make(newCanvas("map", maps.length, "A link map. The lists beside it give its chief links."));
  byId("maps").append(element("figure", element("figcaption"), element("div", map.canvas)));
  onGestures(map.canvas, {
    pan: thenDraw((right, down) => map.pan(right, down)),
    zoom: thenDraw((...given) => map.zoom(...given)),
    describe: (x, y) => describeMap(map, x, y),
    click(x, y) {
      const { node, link } = map.pick(x, y);
      change({ node, link: link === null ? null : map.idOf(link), pair: null, query: "" });
    },
  });
  maps.push(map);
}

function addTimeline(run, index) {
  const timeline = new Timeline(newCanvas("timeline", index, "A timeline, with the critical path."), run);
  byId("timelines").append(element("p"), timeline.canvas);
  onGestures(timeline.canvas, {
    pan: thenDraw(timeline.pan),
    zoom: thenDraw((factor, x) => zoomTime(factor, timeline.timeAt(x))),
    describe: (x, y) => timeline.describe(x, y),
    click: (x) => x >= MARGIN && goTo(timeline.timeAt(x)),
  });
  return timeline;
}

function fillList(id, options) {
  byId(id).replaceChildren(...options.map(([value, words]) => new Option(words, value)));
}

function showView(view) {
  change({ ...UNCHOSEN, view });
  showWhole();
  Object.assign(camera, FITTED);
  document.body.classList.toggle("pair", isPair());
  byId("title").textContent = `${view.title}.`;
  byId("sentences").textContent = view.sentences.join(" ");
  for (const id of ["maps", "timelines"]) byId(id).replaceChildren();
  maps = [];
  for (const run of view.runs) addMap((canvas) => new RunMap(canvas, run));
  if (view.overlay) addMap((canvas) => new ChangeMap(canvas, view.overlay, view.runs));
  timelines = view.runs.map(addTimeline);
  byId("legend").replaceChildren(...timelineKey());

  const hasStalls = view.runs.some((run) => run.links.stalled.some(Boolean));
  const titles = new Set(view.runs.flatMap((run) => [...run.traffic.numbers.keys()]));
  for (const [id, names] of Object.entries({ operation: titles, axis: axisNames() })) fillList(id, [["", "all"], ...[...names].map((name) => [name, name])]);
  fillList("colour", ["utilisation", "bytes", ...(hasStalls ? ["stalled"] : [])].map((name) => [name, name]));
  // Utilisation would hide that one of two runs takes longer.
  state.colour = isPair() ? "bytes" : "utilisation";
}

const keys = {
  " ": togglePlay,
  ArrowLeft: ({ shiftKey } = {}) => (shiftKey ? nudge(-1) : stepBy(-1)),
  ArrowRight: ({ shiftKey } = {}) => (shiftKey ? nudge(1) : stepBy(1)),
  ",": () => nudge(-1),
  ".": () => nudge(1),
  "[": thenDraw(() => zoomTime(0.5, cursorOrMiddle())),
  "]": thenDraw(() => zoomTime(2, cursorOrMiddle())),
  Home: () => goTo(0),
  End: () => goTo(lastTime()),
  Escape: showWhole,
  "+": thenDraw(() => zoomMaps(2)),
  "-": thenDraw(() => zoomMaps(0.5)),
  0: thenDraw(() => Object.assign(camera, FITTED)),
  "/": () => byId("find").focus(),
};
listenFor(keys);
const buttons = { play: " ", back: "ArrowLeft", step: "ArrowRight", whole: "Escape", closer: "+", farther: "-", fit: "0" };
for (const [id, key] of Object.entries(buttons)) byId(id).onclick = () => keys[key]();
byId("scrub").oninput = (event) => goTo(state.window[0] + (event.target.value / 1000) * windowLength());
for (const id of ["operation", "axis", "colour"]) byId(id).onchange = (event) => change({ [id]: event.target.value || null, pair: null });
byId("find").oninput = (event) => change({ query: event.target.value });
byId("find").onkeydown = (event) => {
  const [run, link] = (event.key === "Enter" && state.query.trim() && linksLike(state.view, state.query)[0]) || [];
  if (run) choose(/^\s*\d+\s*$/.test(state.query) ? { node: run.links.source[link] } : { link: run.idOf(link) });
};
addEventListener("scroll", () => showTip(null));

fillList("view", views.map(({ title }, index) => [index, title]));
byId("view").parentElement.hidden = views.length < 2;
byId("view").onchange = (event) => showView(views[event.target.value]);
byId("scale").style.setProperty("--mark", `linear-gradient(to right, ${data.shades})`);
showView(views[0]);
