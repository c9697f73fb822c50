// Turns the mouse, touch and the keyboard into what the timeline does.

/** A press that moves less than this is a click or a tap. */
const STILL_PIXELS = 5;

/** @param {import("./timeline.js").TimelineView} view */
function pointers(view) {
  const { canvas } = view;
  /** @type {Map<number, number>} */
  const pressed = new Map();
  let moved = 0;
  canvas.addEventListener("pointerdown", (event) => {
    moved = pressed.size ? Infinity : 0;
    pressed.set(event.pointerId, event.offsetX);
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointerup", (event) => moved < STILL_PIXELS && view.select(view.itemUnder(event)));
  canvas.addEventListener("lostpointercapture", (event) => pressed.delete(event.pointerId));
  canvas.addEventListener("pointerleave", () => view.hideTip());
  canvas.addEventListener("pointermove", (event) => {
    const [before, now] = [pressed.get(event.pointerId), event.offsetX];
    const other = [...pressed].find(([id]) => id !== event.pointerId)?.[1];
    if (before == null) return view.showTip(event);
    pressed.set(event.pointerId, now);
    moved += Math.abs(now - before);
    if (other == null) return moved < STILL_PIXELS ? undefined : view.pan(before - now);
    return view.zoom((Math.abs(before - other) + 20) / (Math.abs(now - other) + 20), view.timeAt(other));
  });
  canvas.addEventListener("dblclick", (event) => view.zoom(0.25, view.timeAt(event.offsetX)));
  canvas.addEventListener("wheel", (event) => {
    const steps = event.deltaY * (event.deltaMode ? 30 : 1);
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) view.pan(event.deltaX);
    else if (event.ctrlKey || event.metaKey) view.zoom(2 ** (steps / 200), view.timeAt(event.offsetX));
    else return;
    event.preventDefault();
  }, { passive: false });
}

/** @param {import("./timeline.js").TimelineView} view */
export function listen(view) {
  /** @type {[keys: string[], act: () => void][]} */
  const bindings = [
    [["w", "+", "="], () => view.zoom(0.7)],
    [["s", "-"], () => view.zoom(1 / 0.7)],
    [["a"], () => view.pan(-80)],
    [["d"], () => view.pan(80)],
    [["arrowleft"], () => view.step(-1, 0)],
    [["arrowright"], () => view.step(1, 0)],
    [["arrowup"], () => view.step(0, -1)],
    [["arrowdown"], () => view.step(0, 1)],
    [["enter", " ", "f"], () => view.zoomToSelection()],
    [["c"], () => view.toggleCritical()],
    [["escape"], () => view.select(undefined)],
    [["0"], () => view.reset()],
  ];
  view.canvas.addEventListener("keydown", (event) => {
    const binding = bindings.find(([keys]) => keys.includes(event.key.toLowerCase()));
    if (!binding || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    binding[1]();
  });
  pointers(view);
}
