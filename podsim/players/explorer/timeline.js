// A run's timeline: the critical path, the links' utilisation, and a few chips.
const WORK = "#56b4e9";
const LIMIT_COLOURS = { link: "#e69f00", latency: "#f0e442", HBM: "#cc79a7", "late chip": "#d55e00", wait: "#bbbbbb", "offered load": "#bbbbbb", buffers: "#b8a0e0", overheads: "#c9a27e", SparseCore: "#009e73", fault: FAULT };
const UNITS = { tensorcore: ["TensorCore", WORK], sparsecore: ["SparseCore", "#009e73"], links: ["transfer", "#f6d58c"] };
const AXIS_COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9"];
const [MARGIN, PATH_HEIGHT, USE_HEIGHT, LANE_HEIGHT, GAP, AXIS_HEIGHT] = [74, 20, 42, 13, 4, 16];
const MOST_FAULT_LANES = 4;
const USE_TOP = PATH_HEIGHT + GAP;
const limitColour = (limit) => LIMIT_COLOURS[limit] ?? WORK;
const unitLook = (unit) => UNITS[unit] ?? [unit, "#cc79a7"];
const axisNames = () => [...new Set(state.view.runs.flatMap((run) => run.links.kinds))];
const axisColour = (name) => AXIS_COLOURS[axisNames().indexOf(name) % AXIS_COLOURS.length];
const limitsOf = (run) => [...new Set(run.path.causes.map((cause) => cause.limit))];

// A lane holds stretches in order, of one colour. `sums` gives the time that they cover before each.
function laneOf(starts, ends, colour, operationOf, describe) {
  return { starts, ends, colour, operationOf, describe, sums: startsOf(ends.map((end, at) => end - starts[at])) };
}

function pathLane(run, limit) {
  const parts = run.path.cause.map((_, part) => part).filter((part) => run.causeOf(part).limit === limit);
  const [starts, ends] = [run.path.starts, run.path.ends].map((times) => new Float64Array(parts).map((part) => times[part]));
  return laneOf(starts, ends, limitColour(limit), (at) => run.causeOf(parts[at]).operation, (at) => run.partWords(parts[at]));
}

function chipLane(run, { chip, unit, starts, ends, operations }) {
  const describe = (at) => `${isolated(run.titleOf(operations[at]))} on chip ${chip}, ${showTime(ends[at] - starts[at])}`;
  return laneOf(starts, ends, unitLook(unit)[1], (at) => operations[at], describe);
}

function faultLane(run, number) {
  const own = run.faults.filter(({ lane }) => lane === number);
  const lane = laneOf(own.map(({ start }) => start), own.map(({ end }) => end), FAULT, () => null, (at) => run.faultWords(own[at]));
  return { ...lane, titleOf: (at) => own[at].label };
}

// What the colours of the timelines stand for.
function timelineKey() {
  const all = (itemsOf) => [...new Set(state.view.runs.flatMap(itemsOf))];
  const groups = {
    "Critical path, by limit:": all(limitsOf).map((limit) => keyItem(limitColour(limit), limit)),
    "Mean use of links:": axisNames().map((name) => keyItem(axisColour(name), name, "line")),
    "Chips:": all((run) => run.timeline.lanes.map((lane) => lane.unit)).map(unitLook).map(([name, colour]) => keyItem(colour, name)),
  };
  return Object.entries(groups).flatMap(([heading, items]) => (items.length ? [element("span", element("span", heading), ...items)] : []));
}

class Timeline {
  // A row has lanes that never overlap each other.
  constructor(canvas, run) {
    Object.assign(this, { canvas, run, rowsEnd: USE_TOP + USE_HEIGHT });
    this.rows = [{ label: "critical path", top: 0, height: PATH_HEIGHT, lanes: limitsOf(run).map((limit) => pathLane(run, limit)) }];
    for (const number of [...new Set(run.faults.map(({ lane }) => lane))].slice(0, MOST_FAULT_LANES)) {
      this.rowsEnd += number ? 0 : GAP;
      this.rows.push({ label: number ? "" : "faults", top: this.rowsEnd, height: LANE_HEIGHT - 1, lanes: [faultLane(run, number)] });
      this.rowsEnd += LANE_HEIGHT;
    }
    run.timeline.lanes.forEach((lane, at, all) => {
      const isFirst = lane.chip !== all[at - 1]?.chip;
      this.rowsEnd += isFirst ? GAP : 0;
      this.rows.push({ label: isFirst ? `chip ${lane.chip}` : "", top: this.rowsEnd, height: LANE_HEIGHT - 1, lanes: [chipLane(run, lane)] });
      this.rowsEnd += LANE_HEIGHT;
    });
    canvas.style.height = `${this.rowsEnd + AXIS_HEIGHT}px`;
  }

  plotWidth = () => this.canvas.clientWidth - MARGIN;
  timeAt = (x) => state.window[0] + ((x - MARGIN) / this.plotWidth()) * windowLength();
  placeOf = (time) => MARGIN + ((time - state.window[0]) / windowLength()) * this.plotWidth();
  pan = (right) => setWindow(this.timeAt(MARGIN - right), windowLength());

  // The mean of what `upTo` integrates, over the pixels from x on.
  meanAt(upTo, x, pixels = 1) {
    const [start, end] = [this.timeAt(x), this.timeAt(x + pixels)];
    return Math.max(0, upTo(end) - upTo(start)) / (end - start);
  }

  describe(x, y) {
    const [{ run }, time] = [this, this.timeAt(x)];
    if (x < MARGIN) return null;
    if (y >= USE_TOP && y < USE_TOP + USE_HEIGHT) {
      const means = run.usage.axisIntegrals.map((upTo, axis) => `mean of ${run.links.kinds[axis]} links: ${percent(this.meanAt(upTo, x))}`);
      return [showTime(time), ...means].join("\n");
    }
    for (const lane of this.rows.find((row) => y >= row.top && y <= row.top + row.height)?.lanes ?? []) {
      const at = countUpTo(lane.starts, time) - 1;
      if (at >= 0 && time < lane.ends[at]) return lane.describe(at);
    }
    return showTime(time);
  }

  draw() {
    const [{ canvas }, context] = [this, cleared(this.canvas)];
    if (this.plotWidth() <= 0) return;
    const sheet = this.sheetOf(canvas.width, canvas.height, devicePixelRatio, state.window, state.operation, state.axis, state.link);
    context.drawImage(sheet, 0, 0, canvas.clientWidth, canvas.clientHeight);
    if (state.time === null || this.placeOf(state.time) < MARGIN) return;
    Object.assign(context, { fillStyle: CRITICAL }).fillRect(this.placeOf(state.time) - 1, 0, 2, this.rowsEnd);
  }

  // All but the cursor, which is drawn again only when it changes.
  sheetOf = remembering((width, height, ratio) => {
    const sheet = new OffscreenCanvas(width, height);
    const context = Object.assign(sheet.getContext("2d"), { textBaseline: "middle", textAlign: "left" });
    context.scale(ratio, ratio);
    for (const row of this.rows) this.drawRow(context, row);
    this.drawUse(context);
    this.drawTimeAxis(context);
    return sheet;
  });

  drawRow(context, row) {
    write(context, row.label, 0, row.top + row.height / 2, 11, INK);
    Object.assign(context, { fillStyle: "#f6f6f6" }).fillRect(MARGIN, row.top, this.plotWidth(), row.height);
    const ranges = row.lanes.map((lane) => [countUpTo(lane.ends, state.window[0]), countUpTo(lane.starts, state.window[1])]);
    if (ranges.reduce((count, [first, stop]) => count + stop - first, 0) > this.plotWidth() / 2) return this.drawShares(context, row);
    row.lanes.forEach((lane, index) => {
      for (let at = ranges[index][0]; at < ranges[index][1]; at++) this.drawBar(context, row, lane, at);
    });
  }

  drawBar(context, row, lane, at) {
    const left = Math.max(MARGIN, this.placeOf(lane.starts[at]));
    const width = Math.min(this.canvas.clientWidth, this.placeOf(lane.ends[at])) - left;
    const [operation, title] = [lane.operationOf(at), lane.titleOf?.(at) ?? this.run.titleOf(lane.operationOf(at))];
    context.globalAlpha = state.operation === null || this.run.traffic.familyOf(state.operation).has(operation) ? 1 : 0.2;
    Object.assign(context, { fillStyle: lane.colour }).fillRect(left, row.top, width > 6 ? width - 1 : width, row.height);
    if (width > 30 && context.measureText(title).width < width - 6) write(context, title, left + 3, row.top + row.height / 2, 11, "black");
    context.globalAlpha = 1;
  }

  // For more stretches than the eye can part: the share of the time that each lane covers, stacked.
  drawShares(context, row) {
    const covered = (lane) => (time) => {
      const at = countUpTo(lane.starts, time);
      return at && lane.sums[at] - Math.max(0, lane.ends[at - 1] - time);
    };
    for (let x = MARGIN; x < this.canvas.clientWidth; x += 4) {
      let bottom = row.top + row.height;
      for (const lane of row.lanes) {
        const height = row.height * this.meanAt(covered(lane), x, 4);
        Object.assign(context, { fillStyle: lane.colour }).fillRect(x, (bottom -= height), 4, height);
      }
    }
  }

  drawUse(context) {
    const [{ usage, links }, link] = [this.run, this.run.find(state.link)];
    const right = Math.min(this.canvas.clientWidth, this.placeOf(this.run.time));
    const trace = (upTo) => {
      context.beginPath();
      for (let x = MARGIN; x < right; x++) context.lineTo(x, USE_TOP + USE_HEIGHT * (1 - this.meanAt(upTo, x)));
    };
    write(context, "links, 0-100%", 0, USE_TOP + 8, 10, INK);
    Object.assign(context, { fillStyle: "#f6f6f6" }).fillRect(MARGIN, USE_TOP, this.plotWidth(), USE_HEIGHT);
    if (link !== NONE) {
      trace(usage.linkIntegral(link));
      for (const x of [right, MARGIN]) context.lineTo(x, USE_TOP + USE_HEIGHT);
      Object.assign(context, { fillStyle: "#c4c4c4" }).fill();
      write(context, "chosen link", 0, USE_TOP + 22, 10, "#777");
    }
    usage.axisIntegrals.forEach((upTo, axis) => {
      if (state.axis !== null && links.kinds[axis] !== state.axis) return;
      trace(upTo);
      // Axes often run level, so each line is thinner than the one behind it.
      Object.assign(context, { strokeStyle: axisColour(links.kinds[axis]), lineWidth: Math.max(1, 2.6 - 0.8 * axis), lineJoin: "round" }).stroke();
    });
  }

  drawTimeAxis(context) {
    const [unit, size] = TIME_UNITS.slice(0, 4).findLast(([, size]) => state.window[1] >= size) ?? TIME_UNITS[0];
    const least = (110 * windowLength()) / this.plotWidth();
    const power = 10 ** Math.floor(Math.log10(least));
    const step = [1, 2, 5, 10].map((each) => each * power).find((each) => each >= 0.8 * least);
    for (let tick = Math.ceil(state.window[0] / step); this.placeOf(tick * step) < this.canvas.clientWidth - 40; tick++) {
      const x = this.placeOf(tick * step);
      write(context, `${Number(((tick * step) / size).toPrecision(12))} ${unit}`, x + 3, this.rowsEnd + 9, 11, INK);
      context.fillRect(x, this.rowsEnd, 1, 8);
    }
  }
}
