// The side panel, rendered from the server's state and the editors.

import { IGNORE_COLOUR, getClassColour } from "./box_editor.js";
import { isEqual } from "./client.js";
import { createElement, createOption, createSwatch, formatCount, getElement, renderChildren, setPill, setText } from "./dom.js";
import { SHAPE_KINDS } from "./shape_editor.js";

const CONVERGENCE_FRAME_COUNT = 3;
const CONVERGENCE_CORRECTION_FRACTION = 0.15; // of the boxes in those frames

export function renderFrameSummary(frame, boxCount, hintCount) {
  const isDone = frame.status === "done";
  let advice = "Drag a tight box around every object. Mark what you are unsure of as an ignore region.";
  if (isDone) advice = `${formatCount(boxCount, "box")}, used for training. Further edits retrain the model.`;
  else if (frame.status === "draft") advice = `${formatCount(boxCount, "box")}. Mark the frame done once every object has one.`;
  else if (boxCount) advice = `The ${frame.prelabel_source} proposes ${formatCount(boxCount, "box")}. Correct what is wrong or missing.`;
  else if (frame.prelabel_source) advice = `The ${frame.prelabel_source} finds nothing here. Draw what it missed.`;
  if (hintCount) advice += ` Check ${formatCount(hintCount, "possible object")} marked “?”.`;
  setText("frame-title", `Frame ${frame.number}`);
  setText("frame-advice", advice);
  if (isDone) setPill("frame-status", "Done", "success");
  else if (frame.status === "draft") setPill("frame-status", "Draft", "muted");
  else if (frame.is_predicting) setPill("frame-status", "Pre-labelling", "busy");
  else setPill("frame-status", boxCount ? "Pre-labelled" : "Unlabelled", "muted");
  getElement("done").firstChild.data = isDone ? "Next frame " : boxCount ? "Done, next frame " : "Done, no objects ";
  getElement("skip").hidden = isDone;
  getElement("reopen").hidden = !isDone;
}

export function renderClasses(editor) {
  const { classNames, classId, drawsIgnore, list } = editor;
  const countBoxes = (index) => list.items.filter((box) => (box.ignore ? -1 : box.class_id) === index).length;
  const counts = [...classNames.keys(), -1].map(countBoxes);
  renderChildren("classes", [classNames, classId, drawsIgnore, counts], () => [
    ...classNames.map((name, index) =>
      createOption({
        name,
        colour: getClassColour(index),
        count: counts[index],
        key: index < 9 && String(index + 1),
        isSelected: !drawsIgnore && index === classId,
        onclick: () => editor.setClass(index, false),
      })),
    createOption({
      name: "Ignore region",
      colour: IGNORE_COLOUR,
      count: counts.at(-1),
      key: "I",
      isSelected: drawsIgnore,
      onclick: () => editor.setClass(editor.classId, true),
    }),
  ]);
}

function createSvgElement(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

export function renderChart(frames) {
  const history = frames.filter((frame) => frame.status === "done" && frame.correction_count !== null);
  const max = Math.max(1, ...history.flatMap((frame) => [frame.box_count, frame.correction_count]));
  const [left, baseline, height] = [22, 76, 70];
  const step = (300 - left) / Math.max(history.length, 12);
  const createBar = (index, value, className) => {
    const size = Math.max((height * value) / max, 1.5);
    return createSvgElement("rect", { x: left + index * step, y: baseline - size, width: 0.78 * step, height: size, rx: 1, class: className });
  };
  const createLegend = (x, className, text) => [
    createSvgElement("rect", { x, y: 83, width: 8, height: 8, rx: 2, class: className }),
    createSvgElement("text", { x: x + 12, y: 90.5 }, text),
  ];
  getElement("chart").toggleAttribute("hidden", !history.length);
  renderChildren("chart", history, () => [
    ...[0, max].flatMap((value) => {
      const y = baseline - (height * value) / max;
      return [
        createSvgElement("line", { x1: left, x2: 300, y1: y, y2: y }),
        createSvgElement("text", { x: left - 5, y: y + 3, "text-anchor": "end" }, String(value)),
      ];
    }),
    ...history.map(({ number, box_count, correction_count }, index) => {
      const title = `Frame ${number}: ${formatCount(correction_count, "correction")}, ${formatCount(box_count, "box")}`;
      const bars = [createBar(index, box_count, "boxes"), createBar(index, correction_count, "corrections")];
      return createSvgElement("g", {}, createSvgElement("title", {}, title), ...bars);
    }),
    ...createLegend(left, "corrections", "corrections"),
    ...createLegend(left + 84, "boxes", "boxes"),
  ]);

  const recent = history.slice(-CONVERGENCE_FRAME_COUNT);
  const sum = (key) => recent.reduce((total, frame) => total + frame[key], 0);
  const summary = `${formatCount(sum("correction_count"), "correction")} for ${formatCount(sum("box_count"), "box")} in the last ${recent.length} frames.`;
  if (recent.length < CONVERGENCE_FRAME_COUNT || !sum("box_count")) {
    setText("chart-advice", "Each finished frame adds a bar. Stop when new frames need hardly any corrections.", "muted");
  } else if (sum("correction_count") <= CONVERGENCE_CORRECTION_FRACTION * sum("box_count")) {
    setText("chart-advice", `${summary} You can probably stop.`, "success");
  } else setText("chart-advice", `${summary} Continue while this falls.`, "muted");
}

export function renderFrames({ frames, source }, currentNumber, showFrame) {
  const done = frames.filter((frame) => frame.status === "done");
  const boxCount = done.reduce((total, frame) => total + frame.box_count, 0);
  const getTone = (frame) => (frame.status !== "done" ? "muted" : frame.hint_count ? "warning" : "success");
  setText("frame-totals", done.length ? `${done.length} done, ${formatCount(boxCount, "box")}` : "");
  renderChildren("frames", [frames, currentNumber], () => {
    if (!frames.length) return [createElement("p", { className: "muted" }, "None yet.")];
    return frames.toSorted((first, second) => first.number - second.number).map((frame) => {
      const properties = { className: getTone(frame), title: `${frame.status}, ${formatCount(frame.box_count, "box")}` };
      Object.assign(properties, { ariaCurrent: String(frame.number === currentNumber), onclick: () => showFrame(frame.number) });
      const suffix = frame.status !== "done" ? " draft" : frame.hint_count ? " ?" : "";
      return createElement("button", properties, `${frame.number}${suffix}`);
    });
  });
  renderChildren("timeline-marks", frames, () =>
    frames.map((frame) => {
      const mark = createElement("i", { className: getTone(frame) });
      mark.style.left = `${(100 * (frame.number - 1)) / Math.max(source.frame_count - 1, 1)}%`;
      return mark;
    }));
  const flaggedCount = done.filter((frame) => frame.hint_count).length;
  setText("forgotten", `An object may have been forgotten in ${formatCount(flaggedCount, "finished frame")} marked “?”.`);
  getElement("forgotten").hidden = !flaggedCount;
}

export function renderModel({ model, command }) {
  const trained = model.frame_count ? `Trained on ${formatCount(model.frame_count, "frame")}. Run it with:` : "";
  if (model.is_training) setPill("model-status", "Training", "busy");
  else if (model.error) setPill("model-status", "Failed", "error");
  else setPill("model-status", command ? "Up to date" : "Not trained", command ? "success" : "muted");
  const empty = model.is_training ? "You can continue labelling meanwhile." : "Training starts when a frame with a box is marked done.";
  setText("model-advice", model.error || (command ? trained : empty), model.error ? "error" : "muted");
  setText("command", command ?? "");
  getElement("command-box").hidden = !command;
}

function createShapeRow(editor, shape) {
  const index = editor.list.items.indexOf(shape);
  // The row outlives edits while one of its inputs has the focus, so it looks up its shape on each event.
  const getShape = () => editor.list.items[index];
  const update = (changes) => editor.replace(getShape(), { ...getShape(), ...changes });
  const fields = [];
  if (shape.kind === "zone" || shape.kind === "line") {
    const onchange = ({ target }) => (target.value.trim() ? update({ name: target.value.trim() }) : (target.value = getShape().name));
    fields.push(createElement("input", { value: shape.name, maxLength: 100, ariaLabel: "Name", onchange }));
  } else fields.push(createElement("span", { className: "name" }, editor.getTitle(shape)));
  if (shape.kind === "calibration") {
    for (const [axis, letter] of ["x", "y"].entries()) {
      const onchange = ({ target }) => update({ ground: getShape().ground.with(axis, target.value === "" ? null : target.valueAsNumber) });
      const labels = { placeholder: `${letter} (m)`, ariaLabel: `Ground ${letter} in metres` };
      fields.push(createElement("input", { type: "number", step: "any", value: shape.ground[axis] ?? "", onchange, ...labels }));
    }
  }
  const onclick = (event) => {
    event.stopPropagation();
    editor.list.edit([getShape()], []);
    editor.onChange();
  };
  const remove = createElement("button", { ariaLabel: "Delete shape", title: "Delete", onclick }, "×");
  const row = createElement("div", { className: "row" }, createSwatch(SHAPE_KINDS[shape.kind].colour), ...fields, remove);
  const select = () => {
    editor.selected = getShape();
    editor.onChange();
  };
  return createElement("div", { className: "shape", onclick: select }, row, createElement("p", { className: "error" }));
}

export function renderShapes(editor, { shapes, shape_errors, calibration }) {
  const { items } = editor.list;
  renderChildren("tools", editor.kind, () =>
    Object.entries(SHAPE_KINDS).map(([kind, { title, colour }], index) =>
      createOption({ name: title, colour, key: String(index + 1), isSelected: kind === editor.kind, onclick: () => editor.setKind(kind) })));
  setText("tool-advice", SHAPE_KINDS[editor.kind].advice);
  const container = getElement("shapes");
  renderChildren("shapes", items.map(({ kind }) => kind), () =>
    items.length ? items.map((shape) => createShapeRow(editor, shape)) : [createElement("p", { className: "muted" }, "None yet. Click on the frame to start one.")]);
  for (const [index, shape] of items.entries()) {
    const row = container.children[index];
    const values = shape.kind === "calibration" ? shape.ground : [shape.name];
    for (const [field, input] of row.querySelectorAll("input").entries()) {
      if (input !== document.activeElement) input.value = values[field] ?? "";
    }
    row.classList.toggle("selected", isEqual(shape, editor.selected));
    row.lastChild.textContent = shape_errors[shapes.findIndex((other) => isEqual(shape, other))] ?? "";
  }
  setText("calibration-status", calibration.message, calibration.is_valid ? "success" : "warning");
}
