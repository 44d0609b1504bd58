// A canvas that can be dragged, pinched, scrolled over, hovered over and clicked. Places are in CSS pixels.
const CLICK_SLACK = 5;

function onGestures(canvas, { pan, zoom, click, describe }) {
  const pointers = new Map();
  let travelled = 0;
  let hasWheel = false; // From a click until the mouse leaves. Otherwise the wheel scrolls the page.
  const place = (event) => {
    const box = canvas.getBoundingClientRect();
    return [event.clientX - box.left, event.clientY - box.top];
  };
  canvas.onpointerdown = (event) => {
    hasWheel = true;
    canvas.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, place(event));
    travelled = pointers.size > 1 ? Infinity : 0;
  };
  canvas.onpointermove = (event) => {
    const [before, now] = [pointers.get(event.pointerId), place(event)];
    if (!before) return showTip(describe(...now), event);
    showTip(null);
    const other = [...pointers.values()].find((each) => each !== before);
    const apart = ([x, y]) => Math.hypot(x - other[0], y - other[1]) || 1;
    // In a pinch, the other finger stays on its spot.
    if (other) zoom(apart(now) / apart(before), ...other);
    else pan(now[0] - before[0], now[1] - before[1]);
    travelled += Math.hypot(now[0] - before[0], now[1] - before[1]);
    pointers.set(event.pointerId, now);
  };
  canvas.onpointerup = (event) => {
    if (!pointers.delete(event.pointerId) || travelled > CLICK_SLACK) return;
    click(...place(event));
    showTip(describe(...place(event)), event); // A finger cannot hover.
  };
  canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
  canvas.onpointerleave = (event) => {
    hasWheel = false;
    if (event.pointerType === "mouse") showTip(null);
  };
  // A mouse that jumps out of a notebook's frame leaves unseen.
  addEventListener("blur", () => (hasWheel = false));
  const onWheel = (event) => {
    // A pinch on a touchpad comes as a wheel with Ctrl.
    if (!(hasWheel || event.ctrlKey || event.metaKey)) return showTip("To zoom, hold Ctrl or click first.", event);
    event.preventDefault();
    showTip(null);
    zoom(2 ** clamp(-event.deltaY / (event.deltaMode ? 10 : 300), -1, 1), ...place(event));
  };
  canvas.addEventListener("wheel", onWheel, { passive: false });
}

function showTip(words, event) {
  const tip = byId("tip");
  tip.hidden = !words;
  if (!words) return;
  tip.textContent = words;
  tip.style.left = "0"; // So that it takes its full width before it is measured.
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 4))}px`;
  tip.style.top = `${Math.max(0, event.clientY - tip.offsetHeight - 10)}px`;
}

// A canvas's context, cleared, with as many pixels as the screen has and CSS pixels as its unit.
function cleared(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  return Object.assign(context, { textAlign: "center", textBaseline: "middle" });
}

function write(context, words, x, y, size, colour) {
  Object.assign(context, { font: `${Math.round(size)}px system-ui, sans-serif`, fillStyle: colour }).fillText(words, x, y);
}
