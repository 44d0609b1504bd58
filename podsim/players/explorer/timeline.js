// The timeline: the critical path, the links' utilisation, and a few chips.
const LIMIT_COLOURS = { link: "#e69f00", latency: "#f0e442", HBM: "#cc79a7", "late chip": "#d55e00", wait: "#bbbbbb", "offered load": "#bbbbbb", buffers: "#b8a0e0", SparseCore: "#009e73" };
const UNIT_COLOURS = { tensorcore: "#56b4e9", sparsecore: "#009e73", links: "#f6d58c" };
const AXIS_COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9"];
const [MARGIN, PATH_HEIGHT, USE_HEIGHT, LANE_HEIGHT, GAP, AXIS_HEIGHT] = [74, 20, 42, 13, 4, 16];
const limitColour = (limit) => LIMIT_COLOURS[limit] ?? UNIT_COLOURS.tensorcore;
const axisColour = (axis) => AXIS_COLOURS[axis % AXIS_COLOURS.length];
const timeCanvas = byId("timeline");

// A lane holds stretches in order, of one colour. `sums` gives the time that they cover before each.
function laneOf(starts, ends, colour, operationOf, describe) {
  return { starts, ends, colour, operationOf, describe, sums: startsOf(ends.map((end, at) => end - starts[at])) };
}

function pathLane(limit) {
  const parts = Int32Array.from(path.cause.keys()).filter((part) => causeOf(part).limit === limit);
  const [starts, ends] = [path.starts, path.ends].map((times) => Float64Array.from(parts, (part) => times[part]));
  return laneOf(starts, ends, limitColour(limit), (at) => causeOf(parts[at]).operation, (at) => partWords(parts[at]));
}

function chipLane({ chip, unit, starts, ends, operations: ran }) {
  const describe = (at) => `${titleOf(ran[at])} on chip ${chip}, ${showTime(ends[at] - starts[at])}`;
  return laneOf(starts, ends, UNIT_COLOURS[unit] ?? "#cc79a7", (at) => ran[at], describe);
}

// A row has lanes that never overlap each other.
const USE_TOP = PATH_HEIGHT + GAP;
const rows = [{ label: "critical path", top: 0, height: PATH_HEIGHT, lanes: [...new Set(path.causes.map((cause) => cause.limit))].map(pathLane) }];
let rowsEnd = USE_TOP + USE_HEIGHT;
run.timeline.lanes.forEach((lane, at, all) => {
  const isFirst = lane.chip !== all[at - 1]?.chip;
  rowsEnd += isFirst ? GAP : 0;
  rows.push({ label: isFirst ? `chip ${lane.chip}` : "", top: rowsEnd, height: LANE_HEIGHT - 1, lanes: [chipLane(lane)] });
  rowsEnd += LANE_HEIGHT;
});
timeCanvas.style.height = `${rowsEnd + AXIS_HEIGHT}px`;

const axisIntegrals = usage.means.map((mean) => {
  const terms = mean.map((values, list) => integral(values, usage.copied[list]));
  return (time) => terms.reduce((sum, upTo) => sum + upTo(time), 0);
});
const linkIntegral = remembering((link) => integral(Float32Array.from(levelsOf(link), (level) => level / usage.full), usage.copied[listOf(link)]));

const plotWidth = () => timeCanvas.clientWidth - MARGIN;
const windowLength = () => state.window[1] - state.window[0];
const timeAt = (x) => state.window[0] + ((x - MARGIN) / plotWidth()) * windowLength();
const placeOf = (time) => MARGIN + ((time - state.window[0]) / windowLength()) * plotWidth();

function setWindow(start, length) {
  length = clamp(length, Math.min(1000, run.time || 1), run.time || 1);
  start = clamp(start, 0, (run.time || 1) - length);
  state.window = [start, start + length];
}

const panTime = (right) => setWindow(timeAt(MARGIN - right), windowLength());
const zoomTime = (factor, x) => setWindow(timeAt(x) - (timeAt(x) - state.window[0]) / factor, windowLength() / factor);

function describeTime(x, y) {
  const time = timeAt(x);
  if (x < MARGIN) return null;
  if (y >= USE_TOP && y < USE_TOP + USE_HEIGHT) {
    const means = axisIntegrals.map((upTo, axis) => `mean of ${run.map.kinds[axis]} links: ${percent(meanAt(upTo, x))}`);
    return [showTime(time), ...means].join("\n");
  }
  for (const lane of rows.find((row) => y >= row.top && y <= row.top + row.height)?.lanes ?? []) {
    const at = countUpTo(lane.starts, time) - 1;
    if (at >= 0 && time < lane.ends[at]) return lane.describe(at);
  }
  return showTime(time);
}

// The mean of what `upTo` integrates, over the pixels from x on.
const meanAt = (upTo, x, pixels = 1) => Math.max(0, upTo(timeAt(x + pixels)) - upTo(timeAt(x))) / (timeAt(x + pixels) - timeAt(x));

// All but the cursor, which is drawn again only when it changes.
const timelineSheet = remembering((width, height, ratio) => {
  const sheet = new OffscreenCanvas(width, height);
  const context = Object.assign(sheet.getContext("2d"), { textBaseline: "middle", textAlign: "left" });
  context.scale(ratio, ratio);
  for (const row of rows) drawRow(context, row);
  drawUse(context);
  drawTimeAxis(context);
  return sheet;
});

function drawTimeline() {
  const context = cleared(timeCanvas);
  if (plotWidth() <= 0) return;
  const sheet = timelineSheet(timeCanvas.width, timeCanvas.height, devicePixelRatio, state.window, state.operation, state.axis, state.link);
  context.drawImage(sheet, 0, 0, timeCanvas.clientWidth, timeCanvas.clientHeight);
  if (state.time === null || placeOf(state.time) < MARGIN) return;
  Object.assign(context, { fillStyle: CRITICAL }).fillRect(placeOf(state.time) - 1, 0, 2, rowsEnd);
}

function drawRow(context, row) {
  write(context, row.label, 0, row.top + row.height / 2, 11, INK);
  Object.assign(context, { fillStyle: "#f6f6f6" }).fillRect(MARGIN, row.top, plotWidth(), row.height);
  const ranges = row.lanes.map((lane) => [countUpTo(lane.ends, state.window[0]), countUpTo(lane.starts, state.window[1])]);
  if (ranges.reduce((count, [first, stop]) => count + stop - first, 0) > plotWidth() / 2) return drawShares(context, row);
  row.lanes.forEach((lane, index) => {
    for (let at = ranges[index][0]; at < ranges[index][1]; at++) drawBar(context, row, lane, at);
  });
}

function drawBar(context, row, lane, at) {
  const left = Math.max(MARGIN, placeOf(lane.starts[at]));
  const width = Math.min(timeCanvas.clientWidth, placeOf(lane.ends[at])) - left;
  const [operation, title] = [lane.operationOf(at), titleOf(lane.operationOf(at))];
  context.globalAlpha = state.operation === null || familyOf(state.operation).has(operation) ? 1 : 0.2;
  Object.assign(context, { fillStyle: lane.colour }).fillRect(left, row.top, width > 6 ? width - 1 : width, row.height);
  if (width > 30 && context.measureText(title).width < width - 6) write(context, title, left + 3, row.top + row.height / 2, 11, "black");
  context.globalAlpha = 1;
}

// For more stretches than the eye can part: the share of the time that each lane covers, stacked.
function drawShares(context, row) {
  const covered = (lane) => (time) => {
    const at = countUpTo(lane.starts, time);
    return at && lane.sums[at] - Math.max(0, lane.ends[at - 1] - time);
  };
  for (let x = MARGIN; x < timeCanvas.clientWidth; x += 4) {
    let bottom = row.top + row.height;
    for (const lane of row.lanes) {
      const height = row.height * meanAt(covered(lane), x, 4);
      Object.assign(context, { fillStyle: lane.colour }).fillRect(x, (bottom -= height), 4, height);
    }
  }
}

function drawUse(context) {
  const trace = (upTo) => {
    context.beginPath();
    for (let x = MARGIN; x < timeCanvas.clientWidth; x++) context.lineTo(x, USE_TOP + USE_HEIGHT * (1 - meanAt(upTo, x)));
  };
  write(context, "links, 0-100%", 0, USE_TOP + 8, 10, INK);
  Object.assign(context, { fillStyle: "#f6f6f6" }).fillRect(MARGIN, USE_TOP, plotWidth(), USE_HEIGHT);
  if (state.link !== null) {
    trace(linkIntegral(state.link));
    for (const x of [timeCanvas.clientWidth, MARGIN]) context.lineTo(x, USE_TOP + USE_HEIGHT);
    Object.assign(context, { fillStyle: "#c4c4c4" }).fill();
    write(context, "chosen link", 0, USE_TOP + 22, 10, "#777");
  }
  axisIntegrals.forEach((upTo, axis) => {
    if (state.axis !== null && axis !== state.axis) return;
    trace(upTo);
    // Axes often run level, so each line is thinner than the one behind it.
    Object.assign(context, { strokeStyle: axisColour(axis), lineWidth: Math.max(1, 2.6 - 0.8 * axis), lineJoin: "round" }).stroke();
  });
}

function drawTimeAxis(context) {
  const [unit, size] = TIME_UNITS.slice(0, 4).findLast(([, size]) => state.window[1] >= size) ?? TIME_UNITS[0];
  const least = (110 * windowLength()) / plotWidth();
  const power = 10 ** Math.floor(Math.log10(least));
  const step = [1, 2, 5, 10].map((each) => each * power).find((each) => each >= 0.8 * least);
  for (let tick = Math.ceil(state.window[0] / step); placeOf(tick * step) < timeCanvas.clientWidth - 40; tick++) {
    const x = placeOf(tick * step);
    write(context, `${Number(((tick * step) / size).toPrecision(12))} ${unit}`, x + 3, rowsEnd + 9, 11, INK);
    context.fillRect(x, rowsEnd, 1, 8);
  }
}
