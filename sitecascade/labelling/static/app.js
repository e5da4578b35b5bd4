// Connects the server's state, the editors, the panels and the keyboard.

import { BoxEditor } from "./box_editor.js";
import { Client, EditableList } from "./client.js";
import { formatCount, getElement, setText } from "./dom.js";
import * as panels from "./panels.js";
import { ShapeEditor } from "./shape_editor.js";
import { Viewport, clamp } from "./viewport.js";

const POLL_MILLISECONDS = 500;
const TOAST_MILLISECONDS = 6000;
const BUSY_DELAY_MILLISECONDS = 250;

let state = null; // the server's last state
let frame = null; // the part of it that describes the frame on the canvas
let requestedNumber = null; // differs from `frame.number` while a frame loads
let labellingNumber = null; // the frame to return to from the shapes tab
let isLoading = false;
let isAdvancing = false;
let flipDirection = 0;
let toastTimer;
const boxLists = new Map(); // by frame number, so that each frame keeps its undo history

const viewport = new Viewport(getElement("canvas"), (scale) => setText("zoom-fit", `${Math.round(100 * scale)}%`));
const client = new Client({ getFrameNumber: () => requestedNumber, onState: applyState, onError: showError, onConnection });
const boxEditor = new BoxEditor(viewport, {
  onChange: render,
  onDismissHint: (hint) => client.send("dismiss-hint", { frame: frame.number, prelabels: takePrelabels(), hint }),
});
const shapeEditor = new ShapeEditor(viewport, {
  onChange: render,
  saveEdit: (removed, added) => client.send("edit-shapes", { frame: frame.number, removed, added }),
});
viewport.editor = boxEditor;

function showError(message) {
  Object.assign(getElement("toast"), { textContent: message, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (getElement("toast").hidden = true), TOAST_MILLISECONDS);
}

function showStageMessage(text, isError = false) {
  Object.assign(getElement("stage-message"), { hidden: !text, className: isError ? "error" : "" });
  getElement("stage-message").lastChild.textContent = text;
}

function onConnection(isConnected) {
  const dialog = getElement("offline");
  setText("offline-detail", client.pendingCount ? "Your last edit is not saved yet. Everything before it is." : "All your edits are saved.");
  if (isConnected) dialog.close();
  else if (!dialog.open) dialog.showModal();
}

/** The boxes that were proposed for a frame that has no edits yet. The server counts corrections against them. */
function takePrelabels() {
  if (frame.status !== "new") return [];
  frame.status = "draft";
  return boxEditor.list.items;
}

function applyState(newState) {
  state = newState;
  if (requestedNumber === null) {
    const linkedNumber = Math.trunc(Number(location.hash.slice(1)));
    const number = linkedNumber || state.frames.findLast(({ status }) => status === "draft")?.number || state.next_frame;
    if (number || !state.is_selecting) showFrame(number || 1);
    else showStageMessage("Choosing the first frame…");
  }
  if (!viewport.isDragging) {
    if (frame && state.frame?.number === frame.number) applyFrame(state.frame);
    shapeEditor.list.items = state.shapes;
    shapeEditor.invalidShapes = state.shapes.filter((_, index) => state.shape_errors[index]);
  }
  boxEditor.classNames = state.class_names;
  render();
}

function applyFrame(newFrame) {
  const { number } = newFrame;
  if (!boxLists.has(number)) {
    const saveEdit = (removed, added) => client.send("edit-boxes", { frame: number, prelabels: takePrelabels(), removed, added });
    boxLists.set(number, new EditableList(saveEdit));
  }
  frame = newFrame;
  boxEditor.list = Object.assign(boxLists.get(number), { items: frame.boxes });
  boxEditor.hints = frame.hints;
}

async function showFrame(number) {
  requestedNumber = clamp(number, 1, state.source.frame_count);
  if (isLoading) return; // the running loop continues with the latest request
  isLoading = true;
  const busyTimer = setTimeout(() => showStageMessage("Decoding…"), BUSY_DELAY_MILLISECONDS);
  do {
    number = requestedNumber;
    try {
      let image, newState;
      do {
        await client.waitUntilSaved();
        [image, newState] = await Promise.all([client.loadImage(number), client.fetchState(number)]);
      } while (client.pendingCount);
      boxEditor.selected = null;
      if (image !== viewport.image) viewport.setImage(image);
      applyFrame(newState.frame);
      applyState(newState);
      showStageMessage("");
    } catch (error) {
      frame = null;
      viewport.setImage(null);
      showStageMessage(`Frame ${number} cannot be shown: ${error.message}`, true);
    }
  } while (number !== requestedNumber);
  clearTimeout(busyTimer);
  isLoading = false;
  if (viewport.editor === boxEditor) history.replaceState(null, "", `#${number}`);
  document.body.dataset.frame = number;
  render();
}

async function advance(action) {
  if (isLoading || isAdvancing || !requestedNumber || (action === "finish-frame" && !frame)) return;
  isAdvancing = true;
  const parameters = { frame: requestedNumber };
  if (action === "finish-frame") Object.assign(parameters, { seen_hints: boxEditor.hints, prelabels: takePrelabels() });
  const newState = await client.send(action, parameters);
  isAdvancing = false;
  if (newState?.next_frame) showFrame(newState.next_frame);
  else if (newState) showError("There is no other frame to suggest. Choose one on the timeline.");
}

async function flip(direction) {
  if (!frame || direction === flipDirection || (direction && (!state.source.has_motion || viewport.editor !== boxEditor))) return;
  flipDirection = direction;
  const number = clamp(frame.number + direction * state.source.flip_step, 1, state.source.frame_count);
  const image = direction ? await client.loadImage(number).catch((error) => showError(error.message)) : null;
  if (direction !== flipDirection) return;
  viewport.flipImage = image;
  Object.assign(getElement("stage-badge"), { hidden: !image, textContent: `Showing frame ${number}` });
  viewport.redraw();
}

function showTab(name) {
  const editor = name === "boxes" ? boxEditor : shapeEditor;
  if (editor === viewport.editor || !state) return;
  viewport.editor = editor;
  document.body.dataset.tab = name;
  for (const tab of ["boxes", "shapes"]) getElement(`tab-${tab}`).ariaSelected = String(tab === name);
  if (name === "shapes") labellingNumber = requestedNumber ?? 1;
  showFrame(name === "shapes" ? (state.reference_frame ?? labellingNumber) : labellingNumber);
}

function render() {
  if (!state) return;
  const { source } = state;
  const { editor } = viewport;
  for (const each of [boxEditor, shapeEditor]) each.selected &&= each.list.find(each.selected);
  document.title = `${source.name} – sitecascade label`;
  setText("source", `${source.name} → ${source.output}`);
  setText("save-status", client.pendingCount ? "Saving…" : "All changes saved", "muted");
  setText("frame-count", `of ${formatCount(source.frame_count, source.has_motion ? "frame" : "image")}`);
  for (const input of [getElement("frame-number"), getElement("timeline-slider")]) {
    input.max = source.frame_count;
    if (input !== document.activeElement) input.value = requestedNumber ?? 1;
  }
  getElement("flip-buttons").hidden = !source.has_motion;
  getElement("done").disabled = !frame;
  getElement("skip").disabled = !requestedNumber;
  getElement("undo").disabled = !editor.list.undoStack.length;
  getElement("redo").disabled = !editor.list.redoStack.length;
  getElement("delete").disabled = !editor.selected;
  if (frame) panels.renderFrameSummary(frame, boxEditor.list.items.filter((box) => !box.ignore).length, boxEditor.hints.length);
  else {
    setText("frame-title", `Frame ${requestedNumber ?? ""}`);
    setText("frame-advice", "");
    getElement("frame-status").hidden = true;
  }
  panels.renderClasses(boxEditor);
  panels.renderChart(state.frames);
  panels.renderFrames(state, requestedNumber, showFrame);
  panels.renderShapes(shapeEditor, state);
  panels.renderModel(state);
  viewport.redraw();
}

/** The nearest frame that decodes quickly, if it is too close to `number` for the slider to tell them apart. */
function snapToFastFrame(number) {
  const { fast_frames: candidates, frame_count: frameCount } = state.source;
  const nearest = candidates.reduce((best, other) => (Math.abs(other - number) < Math.abs(best - number) ? other : best), Infinity);
  return Math.abs(nearest - number) <= frameCount / 200 ? nearest : number;
}

const commands = {
  undo: () => (viewport.editor.openPoints?.length ? shapeEditor.openPoints.pop() : frame && viewport.editor.list.undo()),
  redo: () => frame && viewport.editor.list.redo(),
  delete: () => frame && viewport.editor.selected && viewport.editor.list.edit([viewport.editor.selected], []),
  done: () => advance("finish-frame"),
  skip: () => advance("skip-frame"),
  reopen: () => client.send("reopen-frame", { frame: frame.number }),
  "previous-frame": (event) => stepFrames(-1, event),
  "next-frame": (event) => stepFrames(1, event),
  "zoom-in": () => viewport.zoom(1.5),
  "zoom-out": () => viewport.zoom(1 / 1.5),
  "zoom-fit": () => viewport.fit(),
  "tab-boxes": () => showTab("boxes"),
  "tab-shapes": () => showTab("shapes"),
  "show-help": () => getElement("help").showModal(),
  "copy-command": async () => {
    await navigator.clipboard.writeText(state.command);
    setText("copy-command", "Copied");
    setTimeout(() => setText("copy-command", "Copy"), 1500);
  },
};
const COMMON_KEYS = { delete: "delete", backspace: "delete", f: "zoom-fit", "+": "zoom-in", "=": "zoom-in", "-": "zoom-out", "?": "show-help" };
const BOX_KEYS = { enter: "done", n: "skip", arrowleft: "previous-frame", arrowright: "next-frame" };

function stepFrames(direction, event) {
  showFrame((requestedNumber ?? 1) + direction * (event.shiftKey ? Math.max(Math.round(state.source.fps), 1) : 1));
}

/** Keys that act for as long as they are down. */
function handleHeldKey(key, isDown) {
  if (key === "q" || key === "e") flip(isDown ? (key === "q" ? -1 : 1) : 0);
  else if (key === "h") viewport.isOverlayHidden = isDown;
  else if (key === " ") viewport.isPanKeyDown = isDown;
  else return false;
  viewport.redraw();
  return true;
}

function handleKeyDown(event) {
  const key = event.key.toLowerCase();
  const { editor } = viewport;
  if (!state || document.querySelector("dialog[open]")) return;
  if (event.target.matches("input:not([type=range])")) {
    if (key === "escape" || (key === "enter" && !event.target.form)) event.target.blur();
    return;
  }
  if (event.target.matches("button") && (key === "enter" || key === " ")) return;
  let command = COMMON_KEYS[key] ?? (editor === boxEditor && BOX_KEYS[key]);
  if ((event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph")) {
    command = key === "y" || (key === "z" && event.shiftKey) ? "redo" : key === "z" && "undo";
    if (!command) return;
  } else if (event.altKey && key.startsWith("arrow")) return;
  else if (handleHeldKey(key, true) || viewport.isDragging || (frame && editor.handleKey(key, event))) command = null;
  else if (key === "escape") editor.selected = null;
  else if (!command) return;
  event.preventDefault();
  // Auto-repeat must not mark unseen frames as done.
  if (command && !(event.repeat && command === "done")) commands[command](event);
  render();
}

for (const [id, command] of Object.entries(commands)) {
  getElement(id).onclick = (event) => {
    if (state) command(event);
    render();
  };
}
for (const [id, direction] of [["flip-back", -1], ["flip-forward", 1]]) {
  getElement(id).onpointerdown = () => flip(direction);
  getElement(id).onpointerup = getElement(id).onpointerleave = () => flip(0);
}
getElement("frame-number").onchange = ({ target }) => showFrame(Math.trunc(target.valueAsNumber) || requestedNumber || 1);
getElement("timeline-slider").oninput = ({ target }) => showFrame(snapToFastFrame(target.valueAsNumber));
getElement("timeline-slider").onchange = ({ target }) => target.blur();
getElement("offline").oncancel = (event) => event.preventDefault();
getElement("class-form").onsubmit = async (event) => {
  event.preventDefault();
  const name = getElement("class-name").value.trim();
  const isRename = event.submitter.value === "rename";
  const newState = await client.send(isRename ? "rename-class" : "add-class", isRename ? { class_id: boxEditor.classId, name } : { name });
  if (!newState) return;
  event.target.reset();
  document.activeElement.blur();
  boxEditor.selected = null;
  boxEditor.setClass(newState.class_names.indexOf(name), false);
};
// A clicked button gives up the focus, so that Enter and Space remain shortcuts.
addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());
getElement("help").onclose = () => document.activeElement.blur();
addEventListener("keydown", handleKeyDown);
addEventListener("keyup", (event) => handleHeldKey(event.key.toLowerCase(), false));
addEventListener("blur", () => ["q", "h", " "].forEach((key) => handleHeldKey(key, false)));
addEventListener("beforeunload", (event) => client.pendingCount > 1 && event.preventDefault());

for (;;) {
  if (!document.hidden || !state) await client.poll();
  await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
}
