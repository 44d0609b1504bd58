// A link map on a canvas. An arrow has five corners: its tail, its tip, its barb, its neck and the tail's other side.
const [IDLE, FADED, BAND, INK, BLUE] = ["#dadada", "#f0f0f0", "#e4eef5", "#444444", "#0072b2"];
const MOST_ARROWS = 2500; // More are drawn as lines, pixel by pixel, which is many times faster.
const ROOMY = 40; // Pixels between chips, from which there is room for their ranks.

// All the maps move together: the shares of a layout's width and height at which the middle lies, and how
// many times larger it is than if it just fitted.
const FITTED = { x: 0.5, y: 0.5, zoom: 1 };
const camera = { ...FITTED };

class LinkMap {
  constructor(canvas, geometry) {
    Object.assign(this, geometry, { canvas, arrowsOf: [] });
    geometry.arrows.links.forEach((link, arrow) => (this.arrowsOf[link] ??= []).push(arrow));
  }

  fitScale = () => Math.min(this.canvas.clientWidth / this.size[0], this.canvas.clientHeight / this.size[1]);

  projection() {
    const [scale, width, height] = [this.fitScale() * camera.zoom, this.canvas.clientWidth, this.canvas.clientHeight];
    const [left, top] = [width / 2 - camera.x * this.size[0] * scale, height / 2 - camera.y * this.size[1] * scale];
    return { scale, width, height, x: (x) => left + x * scale, y: (y) => top + y * scale };
  }

  pan(right, down) {
    const { scale } = this.projection();
    camera.x = clamp(camera.x - right / scale / this.size[0], 0, 1);
    camera.y = clamp(camera.y - down / scale / this.size[1], 0, 1);
  }

  // The point at x and y stays where it is.
  zoom(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const before = camera.zoom;
    camera.zoom = clamp(before * factor, 1, Math.max(2, 400 / this.fitScale()));
    const growth = camera.zoom / before - 1;
    this.pan((this.canvas.clientWidth / 2 - x) * growth, (this.canvas.clientHeight / 2 - y) * growth);
  }

  // Bring a point of the screen to the middle, unless it is in view.
  reveal([x, y]) {
    const { width, height } = this.projection();
    if (x < 0 || y < 0 || x > width || y > height) this.pan(width / 2 - x, height / 2 - y);
  }

  // The ends of the line along the middle of an arrow, on the screen.
  lineOf(arrow, to) {
    const [{ corners }, at] = [this.arrows, 10 * arrow];
    const [right, down] = [(corners[at + 8] - corners[at]) / 2, (corners[at + 9] - corners[at + 1]) / 2];
    return [to.x(corners[at] + right), to.y(corners[at + 1] + down), to.x(corners[at + 2] + right), to.y(corners[at + 3] + down)];
  }

  middlesOf(link, to = this.projection()) {
    return (this.arrowsOf[link] ?? []).map((arrow) => this.lineOf(arrow, to)).map(([x0, y0, x1, y1]) => [(x0 + x1) / 2, (y0 + y1) / 2]);
  }

  centreOf = (node, to = this.projection()) => [to.x(this.nodes[2 * node]), to.y(this.nodes[2 * node + 1])];

  // The node or else the link at a point of the screen. `strengthOf` a link is from 0 to 1, or NaN to pass it over.
  itemAt(x, y, strengthOf) {
    const to = this.projection();
    for (let node = 0; node < this.nodes.length / 2 && to.scale > 15; node++) {
      const [left, top] = this.centreOf(node, to);
      if (Math.hypot(left - x, top - y) < this.radius * to.scale) return { node, link: null };
    }
    let [found, nearest] = [null, Math.max(8, 0.15 * to.scale)];
    this.arrows.links.forEach((link, arrow) => {
      const [x0, y0, x1, y1] = this.lineOf(arrow, to);
      const along = clamp(((x - x0) * (x1 - x0) + (y - y0) * (y1 - y0)) / ((x1 - x0) ** 2 + (y1 - y0) ** 2), 0, 1);
      // Of links that are within a pixel or so of each other, the strongest is the one that shows.
      const distance = Math.hypot(x0 + along * (x1 - x0) - x, y0 + along * (y1 - y0) - y) - 1.5 * strengthOf(link);
      if (distance < nearest) [found, nearest] = [link, distance];
    });
    return { node: null, link: found };
  }

  // Start afresh with the links. `placeOf` a link is its place in `colours`, or NONE. Later colours lie on
  // top, and the first `hollow` are only outlines.
  drawLinks(colours, placeOf, hollow = 0) {
    [this.context, this.to] = [cleared(this.canvas), this.projection()];
    this.drawGround();
    const byColour = this.visibleArrows(colours, placeOf);
    if (byColour.reduce((count, arrows) => count + arrows.length, 0) > MOST_ARROWS) this.drawLines(colours, byColour);
    else byColour.forEach((arrows, place) => this.drawArrows(arrows, colours[place], place < hollow));
  }

  drawGround() {
    const { context, to } = this;
    for (const [boxes, colour] of [[this.bands, BAND], [this.bars, IDLE]]) {
      context.fillStyle = colour;
      for (const [x, y, width, height] of boxes) context.fillRect(to.x(x), to.y(y), width * to.scale, height * to.scale);
    }
    if (to.scale > 15) this.strokeArrows(this.arrows.bareWraps, BAND, 0.25 * to.scale);
    for (const [x, y, size, words] of this.labels) {
      if (size * to.scale >= 7) write(context, words, to.x(x), to.y(y), clamp(size * to.scale, 9, 15), INK);
    }
  }

  visibleArrows(colours, placeOf) {
    const [{ to }, { links, corners }, byColour] = [this, this.arrows, colours.map(() => [])];
    for (let arrow = 0, at = 0; arrow < links.length; arrow++, at += 10) {
      const x0 = to.x(corners[at]), y0 = to.y(corners[at + 1]), x1 = to.x(corners[at + 2]), y1 = to.y(corners[at + 3]);
      const isOut = Math.max(x0, x1) < -50 || Math.max(y0, y1) < -50 || Math.min(x0, x1) > to.width + 50 || Math.min(y0, y1) > to.height + 50;
      if (!isOut) byColour[placeOf(links[arrow])]?.push(arrow);
    }
    return byColour;
  }

  drawArrows(arrows, colour, isHollow) {
    const [{ context, to }, { corners }] = [this, this.arrows];
    if (to.scale < 15) return this.strokeArrows(arrows, colour, isHollow ? 0.7 : 1.5);
    Object.assign(context, { fillStyle: colour, strokeStyle: colour, lineWidth: clamp(to.scale / 50, 0.6, 2) });
    for (const arrow of arrows) {
      context.beginPath();
      for (let at = 10 * arrow; at < 10 * arrow + 10; at += 2) context.lineTo(to.x(corners[at]), to.y(corners[at + 1]));
      context.closePath();
      if (isHollow) context.stroke();
      else context.fill();
    }
  }

  strokeArrows(arrows, colour, width) {
    const context = Object.assign(this.context, { strokeStyle: colour, lineWidth: width, lineCap: "round" });
    context.beginPath();
    for (const arrow of arrows) {
      const [x0, y0, x1, y1] = this.lineOf(arrow, this.to);
      context.moveTo(x0, y0);
      context.lineTo(x1, y1);
    }
    context.stroke();
  }

  sheetOf = remembering((width, height) => [new ImageData(width, height), new OffscreenCanvas(width, height)]);

  drawLines(colours, byColour) {
    const { width, height } = this.canvas;
    const [image, sheet] = this.sheetOf(width, height);
    const pixels = new Uint32Array(image.data.buffer).fill(0);
    const thickness = Math.max(1, Math.round(devicePixelRatio * Math.min(2, 0.1 * this.to.scale)));
    byColour.forEach((arrows, place) => {
      const [paint] = new Uint32Array(Uint8Array.from([...colours[place].match(/\w\w/g).map((hex) => parseInt(hex, 16)), 255]).buffer);
      for (const arrow of arrows) {
        const line = this.lineOf(arrow, this.to);
        const x0 = line[0] * devicePixelRatio, y0 = line[1] * devicePixelRatio;
        const right = line[2] * devicePixelRatio - x0, down = line[3] * devicePixelRatio - y0;
        const isLevel = Math.abs(right) > Math.abs(down);
        const steps = Math.ceil(Math.abs(isLevel ? right : down)) || 1;
        for (let step = 0; step <= steps; step++) {
          const x = Math.floor(x0 + (right * step) / steps), y = Math.floor(y0 + (down * step) / steps);
          if (x < 0 || y < 0 || x > width - thickness || y > height - thickness) continue;
          for (let side = 0; side < thickness; side++) pixels[y * width + x + side * (isLevel ? width : 1)] = paint;
        }
      }
    });
    sheet.getContext("2d").putImageData(image, 0, 0);
    this.context.drawImage(sheet, 0, 0, width / devicePixelRatio, height / devicePixelRatio);
  }

  drawNodes() {
    const { context, to, chips, copies } = this;
    const size = this.radius * to.scale;
    if (size < 3) return;
    const draw = (node, x, y, colour) => {
      if (x < -size || y < -size || x > to.width + size || y > to.height + size) return;
      Object.assign(context, { strokeStyle: colour, lineWidth: 1, fillStyle: node < chips ? "white" : BLUE }).beginPath();
      if (node < chips) context.arc(x, y, size, 0, 2 * Math.PI);
      else context.rect(x - 0.7 * size, y - 0.7 * size, 1.4 * size, 1.4 * size);
      context.fill();
      context.stroke();
      const font = Math.min(13, (3.1 * size) / Math.max(2.4, String(chips - 1).length));
      if (node < chips && to.scale >= ROOMY && font >= 9) write(context, node, x, y, font, colour);
    };
    for (let node = 0; node < this.nodes.length / 2; node++) draw(node, ...this.centreOf(node, to), INK);
    copies.ranks.forEach((rank, at) => draw(rank, to.x(copies.places[2 * at]), to.y(copies.places[2 * at + 1]), "#999"));
  }

  drawRings(places, colour, dashes = []) {
    const context = Object.assign(this.context, { strokeStyle: colour, lineWidth: 2 });
    context.setLineDash(dashes);
    for (const [x, y] of places) {
      context.beginPath();
      context.arc(x, y, clamp(0.3 * this.to.scale, 8, 40), 0, 2 * Math.PI);
      context.stroke();
    }
    context.setLineDash([]);
  }
}
