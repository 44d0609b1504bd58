// One run: its links' figures, and its names for things. A link is a number within a run, and a `LinkId`
// of { source, target, nth } across runs, where `nth` tells parallel cables apart.
class Run {
  constructor(run) {
    Object.assign(this, run, { usage: new Usage(run.usage), traffic: new Traffic(run.traffic, run.links), path: run.timeline.path });
    this.linkCount = run.links.bytes.length;
    this.faulty = [...run.links.speed.keys()].filter((link) => run.links.speed[link] < 1 && run.links.direction[link] > 0);
  }

  between(source, target) {
    const { links } = this;
    const [first, stop] = [source - 1, source].map((node) => countUpTo(links.source, node));
    return Array.from({ length: stop - first }, (_, port) => first + port).filter((link) => links.target[link] === target);
  }

  idOf(link) {
    const [source, target] = [this.links.source[link], this.links.target[link]];
    return { source, target, nth: this.between(source, target).indexOf(link) };
  }

  find = (id) => (id && this.between(id.source, id.target)[id.nth]) ?? NONE;
  kindOf = (link) => this.links.kinds[this.links.kind[link]];
  linksAt = (node, end) => [...this.links[end].keys()].filter((link) => this.links[end][link] === node && this.links.target[link] >= 0);

  // One of MEASURES for each link: over the run, while an operation ran, or at one time.
  values(measure, title, time) {
    const isMoment = time !== null && measure !== "stalled";
    if (isMoment && time > this.time) return this.valuesIn("idle", title);
    return this.valuesIn(measure, title, ...(isMoment ? this.usage.framesAt(time) : []));
  }

  // Stalls, and use at a time, are not kept by operation. So there the operation only picks the links.
  valuesIn = remembering((measure, title, ...frames) => {
    const [{ bandwidth, stalled }, bytes] = [this.links, this.traffic.bytesOf(title)];
    const seconds = title === null ? this.time / TICKS : this.traffic.secondsOf(title);
    const valueOf = {
      idle: () => 0,
      bytes: (link) => bytes[link],
      rate: (link) => this.usage.shareIn(frames, link) * bandwidth[link],
      stalled: (link) => (stalled[link] * TICKS) / this.time,
      utilisation: (link) => (frames.length ? this.usage.shareIn(frames, link) : bytes[link] / (bandwidth[link] * seconds)),
    }[measure];
    return Float64Array.from(bytes, (carried, link) => carried && valueOf(link));
  });

  trafficOn(link, title, time) {
    const isIdle = time !== null && (time > this.time || !this.usage.shareIn(this.usage.framesAt(time), link));
    return isIdle ? { byOperation: [], pairs: [] } : this.traffic.on(link, title, time);
  }

  // The timed faults at a time, or all of them.
  faultsAt = (time) => this.faults.filter(({ start, end }) => time === null || (start <= time && time < end));
  faultWords = ({ label, start, end }) => `${isolated(label)} from ${showTime(start)} to ${showTime(end)}`;

  // The part of the critical path that is under way at a time.
  partAt = (time) => (time === null || time > this.time ? NONE : countUpTo(this.path.starts, time) - 1);
  causeOf = (part) => this.path.causes[this.path.cause[part]];

  titleOf = (operation) => (operation === null ? "wait" : this.traffic.operations[operation].title);
  nodeName = (node) => (node < this.geometry.chips ? String(node) : isolated(this.links.names[node - this.geometry.chips]));

  linkName(link) {
    const { links } = this;
    const sign = links.direction[link] > 0 ? "+" : "-";
    const way = `${links.signed[link] ? sign : ""}${this.kindOf(link)}${links.wraps[link] ? ", wrap" : ""}`;
    return `${this.nodeName(links.source[link])} → ${this.nodeName(links.target[link])} (${way})`;
  }

  linkNames = remembering(() => Array.from(this.links.target, (target, link) => (target < 0 ? "" : this.linkName(link).toLowerCase())));

  linkFigures(link) {
    const { speed, bytes, bandwidth, stalled } = this.links;
    if (link === NONE || !speed[link]) return link === NONE ? "no such link" : "dead cable";
    const slow = speed[link] < 1 ? `, a slow cable at ${percent(speed[link])}` : "";
    const busy = percent(bytes[link] && (bytes[link] * TICKS) / (bandwidth[link] * this.time));
    const stalls = stalled[link] ? `; stalled by full buffers for ${showTime(stalled[link] * TICKS)}` : "";
    const cable = [link, ...this.between(this.links.target[link], this.links.source[link])];
    const faults = this.faults.filter(({ links }) => cable.some((each) => links.includes(each))).map((fault) => `; ${this.faultWords(fault)}`);
    return `${showSize(bytes[link])} in all, ${busy} of ${showSize(bandwidth[link])}/s${slow}${stalls}${faults.join("")}`;
  }

  nodeFigures(chip) {
    if (chip >= this.geometry.chips) return this.nodeName(chip);
    const { axes, speeds, compute, exposed } = this.chips;
    let rest = this.geometry.chips;
    const place = axes.map(([name, size]) => `${name} = ${Math.floor(chip / (rest /= size)) % size}`);
    const slow = speeds.filter(([rank]) => rank === chip).map(([, speed]) => `\nslow: ${percent(speed)} speed`);
    const faults = this.faults.filter(({ chips }) => chips.includes(chip)).map((fault) => `\n${this.faultWords(fault)}`);
    const times = `compute ${showTime(compute[chip] * TICKS)}, exposed communication ${showTime(exposed[chip] * TICKS)}`;
    return `chip ${chip} (${place.join(", ")})\n${times}${slow}${faults.join("")}`;
  }

  partWords(part) {
    const [{ operation, limit, link }, { chips, starts, ends }] = [this.causeOf(part), this.path];
    const why = link === null ? limit : `${limit === "fault" ? "fault on " : ""}link ${this.linkName(link)}`;
    return `${isolated(this.titleOf(operation))} on chip ${chips[part]}, ${showTime(ends[part] - starts[part])}; limit: ${why}`;
  }
}
