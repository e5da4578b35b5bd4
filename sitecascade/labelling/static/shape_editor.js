// Drawing zones, lines, exclusions and calibration points on the reference frame.

import { EditableList, isEqual } from "./client.js";

const VERTEX_TOLERANCE_PIXELS = 8;
const POLYGON_ADVICE = "Click each corner, then the first one again or press Enter.";

export const SHAPE_KINDS = {
  zone: { title: "Zone", colour: "#ff9a4d", advice: `Reports who enters and leaves. ${POLYGON_ADVICE}` },
  line: { title: "Counting line", colour: "#4cc3ff", pointCount: 2, advice: "Counts crossings. Click both ends." },
  exclusion: { title: "Exclusion", colour: "#c3cad4", advice: `Nothing is detected inside. ${POLYGON_ADVICE}` },
  calibration: {
    title: "Calibration point",
    colour: "#e6f05a",
    pointCount: 1,
    advice: "Gives distances and speeds in metres. Click four or more points on the ground and enter their positions.",
  },
};

function getDistanceToSegment([x, y], [x0, y0], [x1, y1]) {
  const projection = ((x - x0) * (x1 - x0) + (y - y0) * (y1 - y0)) / ((x1 - x0) ** 2 + (y1 - y0) ** 2 || 1);
  const fraction = Math.min(Math.max(projection, 0), 1);
  return Math.hypot(x - x0 - fraction * (x1 - x0), y - y0 - fraction * (y1 - y0));
}

export class ShapeEditor {
  kind = "zone";
  selected = null;
  invalidShapes = [];
  openPoints = [];
  #preview = null;

  constructor(viewport, { onChange, saveEdit }) {
    Object.assign(this, { viewport, onChange, list: new EditableList(saveEdit) });
  }

  setKind(kind) {
    Object.assign(this, { kind, openPoints: [] });
    this.onChange();
  }

  getTitle(shape) {
    const index = this.list.items.filter(({ kind }) => kind === shape.kind).findIndex((item) => isEqual(item, shape));
    return shape.name || `${shape.kind === "calibration" ? "Point" : "Exclusion"} ${index + 1}`;
  }

  replace(original, shape) {
    this.list.edit(original ? [original] : [], [shape]);
    this.selected = shape;
    this.onChange();
  }

  handleKey(key) {
    if (/^[1-4]$/.test(key)) this.setKind(Object.keys(SHAPE_KINDS)[key - 1]);
    else if (!this.openPoints.length) return false;
    else if (key === "enter" && this.openPoints.length >= 3) this.#finishShape();
    else if (key === "escape") this.openPoints = [];
    else if (key === "backspace" || key === "delete") this.openPoints.pop();
    else return false;
    return true;
  }

  getCursor(point) {
    return !this.openPoints.length && this.#findTarget(point) ? "move" : "crosshair";
  }

  click(point, event) {
    const { openPoints } = this;
    // Shift starts a shape on top of another one's outline.
    this.selected = openPoints.length || event.shiftKey ? null : (this.#findTarget(point)?.shape ?? null);
    if (openPoints.length && [openPoints[0], openPoints.at(-1)].some((other) => this.#isNear(point, other))) {
      if (openPoints.length >= 3) this.#finishShape();
    } else if (!this.selected) {
      openPoints.push(this.viewport.clip(point));
      if (openPoints.length === SHAPE_KINDS[this.kind].pointCount) this.#finishShape();
    }
    this.onChange();
  }

  startDrag(start) {
    const target = this.openPoints.length ? null : this.#findTarget(start);
    if (!target) return null;
    const { shape, vertexIndex } = target;
    this.selected = shape;
    return {
      move: (point) => {
        const movePoint = ([x, y], index) =>
          vertexIndex < 0 || index === vertexIndex
            ? this.viewport.clip([x + point[0] - start[0], y + point[1] - start[1]])
            : [x, y];
        this.#preview = { ...shape, points: shape.points.map(movePoint) };
      },
      finish: () => this.replace(shape, this.#preview),
    };
  }

  draw() {
    const { pointer, isDragging } = this.viewport;
    if (!isDragging) this.#preview = null;
    for (const shape of this.list.items) {
      const isSelected = isEqual(shape, this.selected);
      const isInvalid = this.invalidShapes.some((other) => isEqual(shape, other));
      const colour = isInvalid ? "#ff6b6b" : SHAPE_KINDS[shape.kind].colour;
      const { points } = (isSelected && this.#preview) || shape;
      this.#drawPoints(points, colour, !SHAPE_KINDS[shape.kind].pointCount, isSelected);
      const topPoint = points.reduce((top, point) => (point[1] < top[1] ? point : top));
      this.viewport.drawTag(this.getTitle(shape), this.viewport.toScreen(topPoint), colour);
    }
    if (this.openPoints.length) {
      this.#drawPoints([...this.openPoints, ...(pointer ? [pointer] : [])], SHAPE_KINDS[this.kind].colour, false, true);
    }
  }

  #finishShape() {
    const { kind, openPoints: points } = this;
    let suffix = 1;
    while (this.list.items.some(({ name }) => name === `${kind} ${suffix}`)) suffix++;
    const name = kind === "zone" || kind === "line" ? `${kind} ${suffix}` : "";
    this.openPoints = [];
    this.replace(null, { kind, name, points, ground: [null, null], properties: {} });
  }

  #isNear([x0, y0], [x1, y1]) {
    return Math.hypot(x1 - x0, y1 - y0) * this.viewport.scale < VERTEX_TOLERANCE_PIXELS;
  }

  /** The shape with a vertex at `point` or, with a `vertexIndex` of -1, an edge. */
  #findTarget(point) {
    const shapes = this.selected ? [this.selected, ...this.list.items] : this.list.items;
    for (const shape of shapes) {
      const vertexIndex = shape.points.findIndex((vertex) => this.#isNear(point, vertex));
      if (vertexIndex >= 0) return { shape, vertexIndex };
    }
    const tolerance = VERTEX_TOLERANCE_PIXELS / 2 / this.viewport.scale;
    const shape = shapes.find(({ points }) =>
      points.some((vertex, index) => getDistanceToSegment(point, vertex, points.at(index - 1)) < tolerance));
    return shape ? { shape, vertexIndex: -1 } : null;
  }

  #drawPoints(points, colour, isClosed, isSelected) {
    const { context } = this.viewport;
    const vertices = points.map((point) => this.viewport.toScreen(point));
    context.beginPath();
    for (const vertex of vertices) context.lineTo(...vertex);
    if (isClosed) {
      context.closePath();
      Object.assign(context, { fillStyle: `${colour}33` }).fill();
    }
    this.viewport.strokePath(colour, isSelected ? 2.5 : 1.5);
    for (const vertex of vertices) this.viewport.drawHandle(vertex, colour, isSelected ? 4 : 2.5);
  }
}
