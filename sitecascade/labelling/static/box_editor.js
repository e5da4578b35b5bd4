// Drawing, moving and resizing the boxes of one frame.

import { EditableList, isEqual } from "./client.js";
import { clamp } from "./viewport.js";

export const IGNORE_COLOUR = "#c3cad4";
const HINT_COLOUR = "#ffc857";
const CLASS_COLOURS = ["#3ee08f", "#4cc3ff", "#ff7ad9", "#ff9a4d", "#b79bff", "#e6f05a", "#ff6b6b", "#52ead9"];
const EDGE_TOLERANCE_PIXELS = 6;
const MIN_SIZE_PIXELS = 2;
const NUDGES = { w: [0, -1], a: [-1, 0], s: [0, 1], d: [1, 0] };

export const getClassColour = (classId) => CLASS_COLOURS[classId % CLASS_COLOURS.length];
const getArea = ({ xyxy: [left, top, right, bottom] }) => (right - left) * (bottom - top);
const orderCorners = ([x0, y0, x1, y1]) => [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];

export class BoxEditor {
  list = new EditableList();
  hints = [];
  classNames = [];
  selected = null;
  classId = 0;
  drawsIgnore = false;
  #preview = null;

  constructor(viewport, { onChange, onDismissHint }) {
    Object.assign(this, { viewport, onChange, onDismissHint });
  }

  /** Choose the class, or ignore regions, for new boxes and the selected one. */
  setClass(classId, ignore) {
    Object.assign(this, { classId, drawsIgnore: ignore });
    if (this.selected) this.#replace(this.selected, { ...this.selected, class_id: ignore ? 0 : classId, ignore });
    this.onChange();
  }

  handleKey(key, event) {
    const { items } = this.list;
    if (/^[1-9]$/.test(key) && key <= this.classNames.length) this.setClass(key - 1, false);
    else if (key === "i") this.setClass(this.classId, !(this.selected?.ignore ?? this.drawsIgnore));
    else if (key === "z" && this.selected) this.viewport.showRegion(this.selected.xyxy, 0.35);
    else if (key === "[" || key === "]") {
      const ordered = items.toSorted((first, second) => first.xyxy[0] - second.xyxy[0]);
      const index = ordered.indexOf(this.list.find(this.selected));
      this.selected = ordered.at(key === "]" ? (index + 1) % items.length : Math.max(index, 0) - 1) ?? null;
    } else if (key in NUDGES && this.selected) {
      const edges = event.shiftKey ? [2, 3] : [];
      this.#replace(this.selected, { ...this.selected, xyxy: this.#shift(this.selected.xyxy, edges, NUDGES[key]) });
    } else return false;
    return true;
  }

  getCursor(point, event) {
    const target = event.shiftKey ? null : this.#findDragTarget(point);
    if (!target) return this.#findSmallest(this.hints, point) ? "pointer" : "crosshair";
    const direction = [[1, "n"], [3, "s"], [0, "w"], [2, "e"]].filter(([edge]) => target.edges.includes(edge));
    return direction.length ? `${direction.map(([, letter]) => letter).join("")}-resize` : "move";
  }

  click(point, event) {
    const target = this.#findSmallest([...this.list.items, ...this.hints], point);
    if (!this.hints.includes(target)) this.selected = target;
    else {
      this.hints = this.hints.filter((hint) => hint !== target);
      if (event.shiftKey) this.onDismissHint(target);
      else this.#replace(null, target);
    }
    this.onChange();
  }

  startDrag(start, event) {
    const target = event.shiftKey ? null : this.#findDragTarget(start);
    const original = target?.box ?? null;
    const template = original ?? { class_id: this.drawsIgnore ? 0 : this.classId, ignore: this.drawsIgnore };
    this.selected = original;
    return {
      move: (point) => {
        const xyxy = target
          ? this.#shift(original.xyxy, target.edges, [point[0] - start[0], point[1] - start[1]])
          : orderCorners(this.viewport.clip([...start, ...point]));
        this.#preview = { ...template, xyxy };
      },
      finish: () => {
        this.#replace(original, this.#preview);
        this.onChange();
      },
    };
  }

  draw() {
    const { pointer, isDragging } = this.viewport;
    if (!isDragging) this.#preview = null;
    const hovered = pointer && !isDragging ? this.#findSmallest([...this.list.items, ...this.hints], pointer) : null;
    if (pointer && !hovered && !isDragging) this.#drawCrosshair(pointer);
    for (const hint of this.hints) {
      const tag = hint === hovered ? "Click to accept, Shift+click to dismiss" : "?";
      this.#drawRectangle(hint, HINT_COLOUR, 1.5, [3, 3], tag);
    }
    for (const box of this.list.items) if (!isEqual(box, this.selected)) this.#drawBox(box, box === hovered, false);
    if (this.#preview ?? this.selected) this.#drawBox(this.#preview ?? this.selected, true, true);
  }

  #replace(original, box) {
    const [left, top, right, bottom] = box.xyxy;
    if (Math.min(right - left, bottom - top) < MIN_SIZE_PIXELS) return;
    this.list.edit(original ? [original] : [], [box]);
    this.selected = box;
  }

  /** Move the `edges` (indices into xyxy) by `delta`; without any, move the whole box within the image. */
  #shift(xyxy, edges, delta) {
    const size = [this.viewport.image.width, this.viewport.image.height];
    const limited = delta.map((value, axis) => clamp(value, -xyxy[axis], size[axis] - xyxy[axis + 2]));
    const getShift = (edge) => (edges.length ? edges.includes(edge) * delta[edge % 2] : limited[edge % 2]);
    return orderCorners(this.viewport.clip(xyxy.map((value, edge) => value + getShift(edge))));
  }

  #findSmallest(boxes, [x, y], margin = 2 / this.viewport.scale) {
    const contains = ({ xyxy: [left, top, right, bottom] }) =>
      x >= left - margin && x <= right + margin && y >= top - margin && y <= bottom + margin;
    return boxes.filter(contains).sort((first, second) => getArea(first) - getArea(second))[0] ?? null;
  }

  #findDragTarget(point) {
    const tolerance = EDGE_TOLERANCE_PIXELS / this.viewport.scale;
    const box = (this.selected && this.#findSmallest([this.selected], point, tolerance))
      ?? this.#findSmallest(this.list.items.filter((item) => !item.ignore), point);
    if (!box) return null;
    const edges = [0, 1, 2, 3].filter((edge) => {
      const depth = (point[edge % 2] - box.xyxy[edge]) * (edge < 2 ? 1 : -1);
      return depth < Math.min(tolerance, (box.xyxy[(edge % 2) + 2] - box.xyxy[edge % 2]) / 5);
    });
    return { box, edges };
  }

  #drawCrosshair(point) {
    const { context, canvas } = this.viewport;
    const [x, y] = this.viewport.toScreen(point);
    context.fillStyle = "#ffffff55";
    context.fillRect(x, 0, 1, canvas.clientHeight);
    context.fillRect(0, y, canvas.clientWidth, 1);
  }

  #drawRectangle({ xyxy, ignore }, colour, width, dash, tag) {
    const { context } = this.viewport;
    const [left, top, right, bottom] = this.viewport.toScreen(xyxy);
    context.beginPath();
    context.rect(left, top, right - left, bottom - top);
    if (ignore) Object.assign(context, { fillStyle: "#20242c77" }).fill();
    this.viewport.strokePath(colour, width, dash);
    if (tag) this.viewport.drawTag(tag, [left, top], colour);
  }

  #drawBox(box, hasTag, hasHandles) {
    const colour = box.ignore ? IGNORE_COLOUR : getClassColour(box.class_id);
    const size = [0, 1].map((axis) => Math.round(box.xyxy[axis + 2] - box.xyxy[axis])).join("×");
    const tag = hasTag && `${box.ignore ? "ignore" : this.classNames[box.class_id]}  ${size}`;
    this.#drawRectangle(box, colour, hasTag ? 2 : 1.5, box.ignore ? [7, 4] : [], tag);
    if (!hasHandles) return;
    const [left, top, right, bottom] = this.viewport.toScreen(box.xyxy);
    for (const x of [left, right]) for (const y of [top, bottom]) this.viewport.drawHandle([x, y], colour, 2.5);
  }
}
