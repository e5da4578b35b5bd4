// The canvas: zoom, pan, and pointer events in image pixels.

const MAX_SCALE = 40;
const DRAG_THRESHOLD_PIXELS = 3;

export const clamp = (value, min, max) => Math.min(Math.max(value, min), max);
export const roundCoordinate = (value) => Math.round(value * 10) / 10;

/**
 * `editor` draws on top of the image and receives the pointer. It has `draw()`, `getCursor(point)`,
 * `click(point, event)` and `startDrag(point, event)`, which may return `{move(point), finish()}`.
 */
export class Viewport {
  image = null;
  flipImage = null;
  editor = null;
  scale = 1;
  offset = [0, 0];
  pointer = null;
  isPanKeyDown = false;
  isOverlayHidden = false;
  #isFitted = true;
  #isDrawScheduled = false;
  #gesture = null;

  constructor(canvas, onZoom) {
    this.canvas = canvas;
    this.context = canvas.getContext("2d");
    this.onZoom = onZoom;
    new ResizeObserver(() => (this.#isFitted ? this.fit() : this.redraw())).observe(canvas);
    canvas.addEventListener("wheel", (event) => this.#handleWheel(event), { passive: false });
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.onpointerdown = (event) => this.#handlePointerDown(event);
    canvas.onpointermove = (event) => this.#handlePointerMove(event);
    canvas.onpointerup = canvas.onpointercancel = (event) => this.#handlePointerUp(event);
    canvas.onpointerleave = () => {
      this.pointer = null;
      this.redraw();
    };
  }

  get isDragging() {
    return this.#gesture !== null;
  }

  setImage(image) {
    const hasSameSize = image?.width === this.image?.width && image?.height === this.image?.height;
    this.image = image;
    this.flipImage = null;
    this.#gesture = null;
    if (hasSameSize) this.redraw();
    else this.fit();
  }

  fit() {
    if (this.image) this.showRegion([0, 0, this.image.width, this.image.height], 0.98);
    this.#isFitted = true;
    this.redraw();
  }

  showRegion([left, top, right, bottom], fillFraction) {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const scale = Math.min(fillFraction * Math.min(width / (right - left), height / (bottom - top)), MAX_SCALE);
    this.#setTransform(scale, [(width - (left + right) * scale) / 2, (height - (top + bottom) * scale) / 2]);
  }

  zoom(factor, centre = [this.canvas.clientWidth / 2, this.canvas.clientHeight / 2]) {
    if (!this.image) return;
    const fitScale = Math.min(this.canvas.clientWidth / this.image.width, this.canvas.clientHeight / this.image.height);
    const scale = Math.min(this.scale * factor, MAX_SCALE);
    if (factor < 1 && scale < fitScale) return this.fit();
    this.#setTransform(scale, centre.map((value, axis) => value - ((value - this.offset[axis]) * scale) / this.scale));
  }

  toScreen(point) {
    return point.map((value, index) => value * this.scale + this.offset[index % 2]);
  }

  /** Round the x, y pairs in `coordinates` and limit them to the image. */
  clip(coordinates) {
    const size = [this.image.width, this.image.height];
    return coordinates.map((value, index) => roundCoordinate(clamp(value, 0, size[index % 2])));
  }

  /** Stroke the current path over a dark outline, which keeps it visible on any image. */
  strokePath(colour, width, dash = []) {
    this.context.setLineDash(dash);
    for (const [strokeStyle, lineWidth] of [["#0009", width + 2], [colour, width]]) {
      Object.assign(this.context, { strokeStyle, lineWidth, lineJoin: "round" }).stroke();
    }
    this.context.setLineDash([]);
  }

  drawHandle([x, y], colour, radius = 3) {
    this.context.beginPath();
    this.context.arc(x, y, radius, 0, 2 * Math.PI);
    this.strokePath(colour, 1.5);
    Object.assign(this.context, { fillStyle: "white" }).fill();
  }

  drawTag(text, [x, y], colour) {
    const context = Object.assign(this.context, { font: "600 11px system-ui, sans-serif", fillStyle: colour });
    const top = y < 22 && y > -22 ? 2 : y - 21;
    context.beginPath();
    context.roundRect(x - 1, top, context.measureText(text).width + 10, 16, 3);
    context.fill();
    Object.assign(context, { fillStyle: "#10141a" }).fillText(text, x + 4, top + 12);
  }

  redraw() {
    if (this.#isDrawScheduled) return;
    this.#isDrawScheduled = true;
    requestAnimationFrame(() => {
      this.#isDrawScheduled = false;
      this.#draw();
    });
  }

  #draw() {
    const { canvas, context, image } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((size) => Math.round(size * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    context.reset();
    if (!image) return;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.imageSmoothingEnabled = this.scale < 8;
    context.imageSmoothingQuality = "medium";
    context.drawImage(this.flipImage ?? image, ...this.offset, image.width * this.scale, image.height * this.scale);
    if (!this.isOverlayHidden) this.editor?.draw();
  }

  #setTransform(scale, offset) {
    Object.assign(this, { scale, offset });
    this.#isFitted = false;
    Object.assign(this.canvas.dataset, { scale, offsetX: offset[0], offsetY: offset[1] });
    this.onZoom(scale);
    this.redraw();
  }

  #toImage(event) {
    const { left, top } = this.canvas.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top].map((value, axis) => (value - this.offset[axis]) / this.scale);
  }

  #handleWheel(event) {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : event.ctrlKey ? 5 : 1); // ctrlKey: a touchpad pinch
    this.zoom(Math.exp(-0.002 * pixels), this.toScreen(this.#toImage(event)));
  }

  #handlePointerDown(event) {
    if (!this.image || this.#gesture) return;
    document.activeElement?.blur();
    this.canvas.setPointerCapture(event.pointerId);
    const isPan = event.button !== 0 || this.isPanKeyDown;
    this.#gesture = { event, isPan, point: this.#toImage(event), offset: this.offset, hasMoved: false, drag: null };
  }

  #handlePointerMove(event) {
    if (!this.image) return;
    this.pointer = this.#toImage(event);
    const gesture = this.#gesture;
    if (gesture) {
      const delta = [event.clientX - gesture.event.clientX, event.clientY - gesture.event.clientY];
      if (!gesture.hasMoved && Math.hypot(...delta) >= DRAG_THRESHOLD_PIXELS) {
        gesture.hasMoved = true;
        if (!gesture.isPan) gesture.drag = this.editor.startDrag(gesture.point, gesture.event);
      }
      if (gesture.isPan) this.#setTransform(this.scale, delta.map((value, axis) => value + gesture.offset[axis]));
      gesture.drag?.move(this.pointer);
    }
    if (gesture?.isPan || this.isPanKeyDown) this.canvas.style.cursor = "grabbing";
    else if (!gesture) this.canvas.style.cursor = this.editor.getCursor(this.pointer, event);
    this.redraw();
  }

  #handlePointerUp(event) {
    const gesture = this.#gesture;
    this.#gesture = null;
    if (gesture?.drag) gesture.drag.finish();
    else if (gesture && !gesture.isPan && event.type === "pointerup") this.editor.click(gesture.point, event);
    this.redraw();
  }
}
