const last = frames.length - 1;
const interval = Math.max(60, Math.min(700, 20000 / frames.length));
let current = 0;
let timer = null;

function show(index) {
  current = Math.max(0, Math.min(last, index));
  draw(frames[current], current);
  byId("caption").textContent = frames[current].caption;
  byId("place").textContent = `${current} / ${last}`;
  byId("scrub").value = current;
  if (current === last) pause();
}

function pause() {
  clearInterval(timer);
  timer = null;
  byId("play").textContent = "Play";
}

function toggle() {
  if (timer) return pause();
  if (current === last) show(0);
  timer = setInterval(() => show(current + 1), interval);
  byId("play").textContent = "Pause";
}

function go(index) {
  pause();
  show(index);
}

const leap = Math.ceil(frames.length / 10);
const keys = {
  " ": toggle,
  ArrowLeft: () => go(current - 1),
  ArrowRight: () => go(current + 1),
  Home: () => go(0),
  End: () => go(last),
  PageUp: () => go(current + leap),
  PageDown: () => go(current - leap),
};
byId("start").onclick = keys.Home;
byId("back").onclick = keys.ArrowLeft;
byId("play").onclick = toggle;
byId("step").onclick = keys.ArrowRight;
byId("scrub").oninput = (event) => go(Number(event.target.value));

listenFor(keys);

// The picture fills its frame, and scrolls down before its smallest words get too small to read. It is wider
// than the frame only when the user enlarges it.
let isEnlarged = false;
byId("enlarge").onclick = () => ((isEnlarged = !isEnlarged), fit());

function fit() {
  const frame = picture.parentElement;
  const [readable, widest] = [SMALLEST_TEXT / smallest, frame.clientWidth / size[0]];
  const scale = Math.min(isEnlarged ? Infinity : widest, Math.max(readable, Math.min(widest, frame.offsetHeight / size[1])));
  Object.assign(byId("enlarge"), { hidden: readable <= widest, textContent: isEnlarged ? "Fit" : "Enlarge" });
  update(picture, { viewBox: `0 0 ${size.join(" ")}`, width: Math.floor(size[0] * scale), height: Math.floor(size[1] * scale) });
}
new ResizeObserver(fit).observe(document.body);
show(0);
fit();
