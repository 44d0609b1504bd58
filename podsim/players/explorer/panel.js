// The lists beside the map. Users' names are only ever set as text.
const [FEW_ROWS, MOST_ROWS, MOST_FOUND] = [5, 8, 20];

const section = (heading, ...children) => element("section", element("h2", heading), ...children);
const wide = (made) => Object.assign(made, { id: "about" });
const note = (words) => element("p", element("small", words));
const orElse = (rows, words) => (rows.length ? rows : [element("p", words)]);
const backRow = () => listRow("‹ All links", "", () => choose({}));

function listRow(name, figure, onClick, mark, isPressed = false) {
  const button = element("button", element("span", name), element("span", figure));
  if (mark) button.style.setProperty("--mark", mark);
  button.setAttribute("aria-pressed", isPressed);
  return Object.assign(button, { onclick: onClick });
}

// A section with a row for each of the first few items, and a button for the others.
function foldedSection(heading, items, rowOf, most = MOST_ROWS) {
  const isOpen = state.unfolded.includes(heading);
  const toggle = () => change({ unfolded: isOpen ? state.unfolded.filter((each) => each !== heading) : [...state.unfolded, heading] });
  const more = items.length > most ? [listRow(isOpen ? "Show fewer" : `Show ${counted(items.length - most)} more`, "", toggle)] : [];
  return section(heading, ...(isOpen ? items : items.slice(0, most)).map(rowOf), ...more);
}

// A link's value on the map, in each run.
function valueWords(id) {
  const words = state.view.runs.map((run) => (run.links.speed[run.find(id)] ? showValue(valuesOf(run)[run.find(id)]) : "none"));
  return words.join(" to ");
}

function linkRow(run, link, figure = valueWords(run.idOf(link)), mark = null) {
  return listRow(run.linkName(link), figure, () => choose({ link: run.idOf(link) }), mark);
}

function pathSection(run) {
  const rowOf = ({ name, limit, share }) => listRow(`${isolated(name)}: ${limit}`, percent(share), () => showLongest(run, name, limit), limitColour(limit));
  return foldedSection(`Critical path${inRun(run, "of")}`, run.timeline.shares, rowOf, isPair() ? FEW_ROWS : MOST_ROWS);
}

function partialNote() {
  const isPartial = state.view.runs.some((run) => run.traffic.isPartial(state.operation));
  return isPartial ? [element("p", "The page has no room for some of this operation's traffic. plot_links(op=...) has it all.")] : [];
}

function overview(run) {
  const values = valuesOf(run);
  const rows = highest(run.linkCount, FEW_ROWS, (link) => onAxis(run, link) * values[link]).map((link) => linkRow(run, link));
  return [section(MEASURES[measure()].list, ...partialNote(), ...orElse(rows, "None carries anything.")), pathSection(run)];
}

function pairOverview() {
  const { runs: shown, parts } = state.view;
  const changed = mostChanged(FEW_ROWS).map(({ link, change }) => linkRow(shown[0], link, signed(showValue, change)));
  const partRow = ({ name, seconds }) => listRow(isolated(name), signed(showTime, seconds * TICKS), () => toggleOperation(name), null, state.operation === name);
  return [
    section("Links that change most", ...partialNote(), ...orElse(changed, "None that both runs have.")),
    ...(parts.length ? [foldedSection("Change in the time", parts, partRow, FEW_ROWS)] : []),
    ...shown.flatMap(unsharedSection),
    ...shown.map(pathSection),
  ];
}

function unsharedSection(run, side) {
  const { a, b } = state.view.matches;
  const [own, other] = side ? [b, a] : [a, b];
  const [links, values] = [own.filter((link, row) => link !== NONE && other[row] === NONE && onAxis(run, link)), valuesOf(run)];
  const rows = highest(links.length, 3, (at) => 1 + values[links[at]]).map((at) => linkRow(run, links[at], showValue(values[links[at]]), UNSHARED_COLOURS[side]));
  const more = links.length > rows.length ? [note(`These are the first of ${counted(links.length)}.`)] : [];
  return links.length ? [section(`Links only${inRun(run)}`, ...rows, ...more)] : [];
}

function linkDetails(id) {
  const owners = state.view.runs.filter((run) => run.find(id) !== NONE);
  const head = wide(section(`Link ${owners[0].linkName(owners[0].find(id))}`, ...linkLines(id).map((line) => element("p", line))));
  head.prepend(backRow());
  return [head, ...owners.flatMap((run) => column(trafficSections(run, run.find(id))))];
}

const column = (sections) => (isPair() ? [element("div", ...sections)] : sections);
const linkLines = (id) => state.view.runs.map((run) => `${isPair() ? `${isolated(run.name)}: ` : ""}${run.linkFigures(run.find(id))}`);

function trafficSections(run, link) {
  const { byOperation, pairs } = run.trafficOn(link, state.operation, state.time);
  const whole = state.time === null ? run.traffic.bytesOf(state.operation)[link] : total(byOperation);
  const when = `${state.time === null ? "" : " now"}${inRun(run)}`;
  if (!whole) {
    const idle = state.time === null ? "It carried nothing." : "It carries nothing at this moment.";
    return [section(`Pairs${when}`, element("p", state.operation === null ? idle : "This operation puts nothing on it."))];
  }
  const amount = (bytes) => `${showSize(bytes)}, ${percent(bytes / whole)}`;
  const rest = (shown, words) => (whole - total(shown) > ROUNDING * whole ? [note(`${showSize(whole - total(shown))} more is from ${words}.`)] : []);
  const [heaviest, largest] = [pairs.slice(0, PAIR_COLOURS.length), byOperation.slice(0, PAIR_COLOURS.length)];
  const pairRows = heaviest.map(({ source, target, operation, bytes, key }, index) => {
    const toggle = () => change({ pair: state.pair === key ? null : key });
    return listRow(`${source} → ${target}, ${isolated(run.titleOf(operation))}`, amount(bytes), toggle, PAIR_COLOURS[index], state.pair === key);
  });
  const operationRows = largest.map(({ operation, bytes }) => listRow(isolated(run.titleOf(operation)), amount(bytes), () => toggleOperation(run.titleOf(operation))));
  const { whyNoPairs } = run.traffic;
  const unlisted = whyNoPairs ? [element("p", `None are known: ${whyNoPairs}.`)] : rest(heaviest, `other pairs. result.pairs(link=${link}) lists all of the run's`);
  return [
    section(when ? `Pairs${when}` : "Pairs and their routes", ...pairRows, ...unlisted),
    section(`Operations${when}`, ...operationRows, ...rest(largest, "others")),
  ];
}

// The links that `linksOf` gives for each run, with those that several have only once.
function distinctLinks(linksOf) {
  const found = state.view.runs.flatMap((run) => linksOf(run).map((link) => [JSON.stringify(run.idOf(link)), [run, link]]));
  return [...new Map(found).values()];
}

const linksAtNode = remembering((view, node) => ["source", "target"].map((end) => distinctLinks((run) => run.linksAt(node, end))));

function nodeDetails(node) {
  const owners = state.view.runs.filter((run) => node < run.geometry.nodes.length / 2);
  const lines = owners.map((run) => run.nodeFigures(node).split("\n"));
  const figures = owners.map((run, at) => element("p", `${isPair() ? `${isolated(run.name)}: ` : ""}${lines[at].slice(1).join("; ")}`));
  const head = wide(section(lines[0][0].replace(/^chip/, "Chip"), ...(lines[0].length > 1 ? figures : [])));
  head.prepend(backRow());
  const lists = linksAtNode(state.view, node).map((links, end) => foldedSection(end ? "Links in" : "Links out", links, (each) => linkRow(...each)));
  return [head, ...lists];
}

// The links whose names hold what was typed. "0 4", "0-4" and "0 -> 4" all stand for "0 → 4".
const linksLike = remembering((view, query) => {
  const words = query.trim().toLowerCase().replace(/\s*(->|→)\s*/, " → ").replace(/^(\d+)[\s,-]+(?=\d)/, "$1 → ").trim();
  const score = (name) => name.includes(words) + name.startsWith(words) + `${name} `.startsWith(`${words} `);
  const found = distinctLinks((run) => highest(run.linkCount, MOST_FOUND + 1, (link) => score(run.linkNames()[link])));
  return found.sort(([one, a], [other, b]) => score(other.linkNames()[b]) - score(one.linkNames()[a]));
});

function searchResults() {
  const found = linksLike(state.view, state.query);
  const rows = found.slice(0, MOST_FOUND).map((each) => linkRow(...each));
  const more = found.length > rows.length ? [note("There are more. Type on to narrow them down.")] : [];
  return [wide(section("Links found", ...orElse(rows, "None. Type a chip, such as 0, or a link, such as 0 4."), ...more))];
}

function panelSections() {
  if (state.query.trim()) return searchResults();
  if (state.link !== null) return linkDetails(state.link);
  if (state.node !== null) return nodeDetails(state.node);
  return isPair() ? pairOverview() : overview(state.view.runs[0]);
}

// Give an element new content, but keep its children where they fit, and with them the keyboard's place.
function refill(old, fresh) {
  fresh.forEach((made, at) => {
    const kept = old.childNodes[at];
    if (!kept) return old.append(made);
    if (kept.nodeName !== made.nodeName) return kept.replaceWith(made);
    if (made instanceof Text) return void (kept.data !== made.data && (kept.data = made.data));
    for (const { name } of [...kept.attributes]) if (!made.hasAttribute(name)) kept.removeAttribute(name);
    for (const { name, value } of made.attributes) if (kept.getAttribute(name) !== value) kept.setAttribute(name, value);
    kept.onclick = made.onclick;
    refill(kept, [...made.childNodes]);
  });
  while (old.childNodes.length > fresh.length) old.lastChild.remove();
}

// While a row is held down, the list stands still, so that a click during Play lands on what was pressed.
let isPanelHeld = false;
byId("panel").onpointerdown = () => void (isPanelHeld = true);
for (const type of ["pointerup", "pointercancel"]) addEventListener(type, () => setTimeout(() => ((isPanelHeld = false), change())));

function drawPanel() {
  const panel = byId("panel");
  const hadFocus = panel.contains(document.activeElement);
  if (!isPanelHeld) refill(panel, panelSections());
  if (hadFocus && !panel.contains(document.activeElement)) panel.querySelector("button")?.focus({ preventScroll: true });
}
