// The two kinds of map: that of a run, and that of the difference between two.
const [CHOSEN, CRITICAL, FAULT] = ["#009e73", "#000000", "#e754a6"];
const PAIR_COLOURS = [BLUE, "#009e73", "#56b4e9", "#cc79a7", "#7a6a00", "#444444"];
const UNSHARED_COLOURS = ["#009e73", "#cc79a7", "#e69f00"]; // Only in the first run, only in the second, and rewired.

// Where the chosen link or node lies on a map's screen.
function chosenPlaces(map) {
  if (state.link !== null) return map.middlesOf(map.find(state.link));
  return state.node !== null && state.node < map.nodes.length / 2 ? [map.centreOf(state.node)] : [];
}

class RunMap extends LinkMap {
  constructor(canvas, run) {
    super(canvas, run.geometry);
    this.run = run;
  }

  find = (id) => this.run.find(id);
  idOf = (link) => this.run.idOf(link);
  caption = () => [element("strong", isolated(this.run.name)), ` ${this.run.network}, ${showTime(this.run.time)}`];

  pick(x, y) {
    const [values, top] = [valuesOf(this.run), topValue()];
    return this.itemAt(x, y, (link) => (onAxis(this.run, link) ? values[link] / top : NaN));
  }

  draw() {
    const [{ run }, values, top] = [this, valuesOf(this.run), topValue()];
    const shadeOf = (link) => (values[link] ? 2 + Math.round(Math.min(1, values[link] / top) * (data.shades.length - 1)) : 1);
    this.drawLinks([FADED, IDLE, ...data.shades], (link) => (!run.links.speed[link] ? NONE : onAxis(run, link) ? shadeOf(link) : 0));
    this.drawRoutes(this.find(state.link));
    this.drawNodes();
    this.drawMarks();
  }

  // The routes of the heaviest pairs on a link, or of one of them, over a paler map.
  drawRoutes(link) {
    if (link === NONE) return;
    const pairs = this.run.trafficOn(link, state.operation, state.time).pairs.slice(0, PAIR_COLOURS.length);
    const isOne = pairs.some((pair) => pair.key === state.pair);
    if (pairs.length) Object.assign(this.context, { fillStyle: "#ffffffa0" }).fillRect(0, 0, this.to.width, this.to.height);
    // Each is thinner than the one under it, so all show where they share a link.
    pairs.forEach((pair, index) => {
      if (isOne && pair.key !== state.pair) return;
      const width = clamp(0.17 * this.to.scale, 4, 16) * (isOne ? 1 : 0.66 ** index);
      this.strokeArrows([...new Set(pair.links)].flatMap((each) => this.arrowsOf[each]), PAIR_COLOURS[index], Math.max(1.5, width));
    });
  }

  // Faults, what is chosen, and where the critical path is now.
  drawMarks() {
    const { run } = this;
    const size = clamp(0.4 * this.to.scale, 13, 24);
    for (const link of run.faulty) {
      for (const place of this.middlesOf(link, this.to)) write(this.context, run.links.speed[link] ? "◆" : "✖", ...place, size, BLUE);
    }
    this.drawRings(run.chips.speeds.map(([chip]) => this.centreOf(chip)), BLUE);
    for (const { links, chips, speed } of run.faultsAt(state.time)) {
      for (const place of links.flatMap((link) => this.middlesOf(link, this.to))) write(this.context, speed ? "◆" : "✖", ...place, size, FAULT);
      this.drawRings(chips.map((chip) => this.centreOf(chip)), FAULT);
    }
    this.drawRings(chosenPlaces(this), CHOSEN);
    const part = run.partAt(state.time);
    if (part === NONE) return;
    const { link } = run.causeOf(part);
    this.drawRings(link === null ? [this.centreOf(run.path.chips[part])] : this.middlesOf(link), CRITICAL, [4, 4]);
  }
}

// Its link i is the links `a[i]` and `b[i]` of the runs. Those that they do not share are hollow.
class ChangeMap extends LinkMap {
  constructor(canvas, { geometry, ...overlay }, runs) {
    super(canvas, geometry);
    Object.assign(this, overlay, { runs });
    this.marks = [...new Set(geometry.arrows.links.map((link) => this.markOf(link)))].filter((mark) => mark !== NONE).sort();
  }

  // A link's place in UNSHARED_COLOURS.
  markOf(link) {
    const [inA, inB] = [this.a[link] !== NONE, this.b[link] !== NONE];
    return this.shared[link] || !(inA || inB) ? NONE : inA && inB ? 2 : Number(inB);
  }

  find(id) {
    const [a, b] = this.runs.map((run) => run.find(id));
    return Math.max(a === NONE ? NONE : this.a.indexOf(a), b === NONE ? NONE : this.b.indexOf(b));
  }

  ownerOf = (link) => (this.a[link] === NONE ? [this.runs[1], this.b[link]] : [this.runs[0], this.a[link]]);
  isShown = (link) => Math.max(this.a[link], this.b[link]) !== NONE && onAxis(...this.ownerOf(link));

  idOf(link) {
    const [run, own] = this.ownerOf(link);
    return run.idOf(own);
  }

  caption() {
    const [[a, b], top] = [this.runs.map((run) => isolated(run.name)), topChange()];
    const scale = top ? [signed(showValue, -top), " ", swatch(`linear-gradient(to right, ${data.changeShades})`, "scale"), " ", signed(showValue, top)] : ["no change"];
    const words = [`only in ${a}`, `only in ${b}`, "leads elsewhere in each"];
    const keys = this.marks.map((mark) => keyItem(UNSHARED_COLOURS[mark], words[mark], "hollow"));
    return [element("strong", `${b} minus ${a}`), " ", element("span", ...scale), " ", ...keys];
  }

  pick(x, y) {
    const [changeOf, top] = [changesOn(this), topChange() || 1];
    return this.itemAt(x, y, (link) => (this.isShown(link) ? this.shared[link] * Math.abs(changeOf(link) / top) : NaN));
  }

  draw() {
    // Falls and rises take turns, so that the largest of both lie on top.
    const [changeOf, top, half] = [changesOn(this), topChange() || 1, (data.changeShades.length - 1) / 2];
    const shades = Array.from({ length: half + 1 }, (_, step) => [data.changeShades[half - step], data.changeShades[half + step]]).flat();
    const placeOf = (link) => {
      if (!this.isShown(link) || !this.shared[link]) return this.isShown(link) ? this.markOf(link) : NONE;
      const change = changeOf(link);
      return UNSHARED_COLOURS.length + 2 * Math.round(Math.min(1, Math.abs(change) / top) * half) + (change > 0);
    };
    this.drawLinks([...UNSHARED_COLOURS, ...shades], placeOf, UNSHARED_COLOURS.length);
    this.drawNodes();
    this.drawRings(chosenPlaces(this), CHOSEN);
  }
}

function swatch(colour, kind = "") {
  const made = Object.assign(element("i"), { className: kind });
  made.style.setProperty("--mark", colour);
  return made;
}

const keyItem = (colour, words, kind) => element("span", swatch(colour, kind), ` ${words}`);
