const SHADES = ["#ffffff", "#eef5fb", "#dcebf6", "#c6dff1", "#aed2eb", "#94c3e4", "#79b3dc", "#5ba2d2", "#3f91c7", "#0060a0"];
const BAND = "#e4eef5";
const { side, columns, rows } = scene;
const [width, height] = [side / columns, side / rows];
const size = scene.size;
const valueSize = fitting(frames.flatMap((frame) => frame.values ?? []), 0.85 * width, Math.min(0.75 * height, 16));
const smallest = scene.labels.reduce((least, label) => Math.min(least, label[2]), frames[0].values ? valueSize : 30);

for (const [x, y, width, height] of scene.bands) add("rect", { x, y, width, height, fill: BAND });
for (const [x1, y1, x2, y2] of scene.wraps) add("line", { x1, y1, x2, y2, stroke: BAND, "stroke-width": 34, class: "wrap" });
for (const [x, y, size, words] of scene.labels) add("text", { x, y, "font-size": size, fill: "#555" }, words);
const arrows = scene.arrows.map(([link, points]) => [link, add("polygon", { points, class: "link" })]);
const cells = scene.chips.flatMap(([centreX, centreY]) => {
  const [left, top] = [centreX - side / 2, centreY - side / 2];
  add("rect", { x: left, y: top, width: side, height: side, fill: "#bbb" }); // Where a last row is short.
  const own = Array.from({ length: scene.cells }, (_, cell) => {
    const [x, y] = [left + (cell % columns) * width, top + Math.floor(cell / columns) * height];
    const box = add("rect", { x, y, width, height, stroke: "white", "stroke-width": frames[0].values ? 0.8 : 0 });
    const strip = frames[0].finished && add("rect", { x, y, width, height: 0, fill: SHADES[9], class: "finished" });
    return [box, strip, frames[0].values && add("text", { x: x + width / 2, y: y + height / 2, class: "value", "font-size": valueSize })];
  });
  add("rect", { x: left, y: top, width: side, height: side, fill: "none", stroke: "#555" });
  return own;
});

function draw(frame) {
  const busy = new Set(frame.links);
  for (const [link, arrow] of arrows) update(arrow, { fill: busy.has(link) ? "#d55e00" : "#dadada" });
  cells.forEach(([box, strip, text], index) => {
    update(box, { fill: SHADES[frame.shades[index]] });
    if (strip) update(strip, { height: (height * frame.finished[index]) / scene.pieces[index % scene.cells] });
    if (!text) return;
    update(text, { fill: frame.shades[index] === "9" ? "white" : "black" }, frame.values[index]);
  });
}
