// Requests to the server, and lists whose edits are saved as they happen.

const RETRY_MILLISECONDS = 1000;
const MAX_CACHED_IMAGES = 16;

async function request(url, options) {
  const response = await fetch(url, options);
  if (response.ok) return response;
  throw Object.assign(new Error(await response.text()), { status: response.status });
}

/** Sends actions in order, and passes on a server state only if it includes every local edit. */
export class Client {
  pendingCount = 0;
  #queue = Promise.resolve();
  #requestCount = 0;
  #images = new Map();

  constructor({ getFrameNumber, onState, onError, onConnection }) {
    Object.assign(this, { getFrameNumber, onState, onError, onConnection });
  }

  async fetchState(frameNumber) {
    return (await request(`api/state${frameNumber ? `?frame=${frameNumber}` : ""}`)).json();
  }

  async poll() {
    if (this.pendingCount) return;
    const requestIndex = ++this.#requestCount;
    let state;
    try {
      state = await this.fetchState(this.getFrameNumber());
    } catch {
      return this.onConnection(false);
    }
    this.onConnection(true);
    if (requestIndex === this.#requestCount) this.onState(state);
  }

  /** Resolves to the new state, or to `undefined` if the server rejected the action. */
  send(action, parameters) {
    const requestIndex = ++this.#requestCount;
    const body = JSON.stringify(parameters);
    this.pendingCount++;
    this.#queue = this.#queue.then(async () => {
      const state = await this.#post(action, body);
      this.pendingCount--;
      if (!state) this.poll();
      else if (requestIndex === this.#requestCount) this.onState(state);
      return state;
    });
    return this.#queue;
  }

  async #post(action, body) {
    const options = { method: "POST", headers: { "Content-Type": "application/json" }, body };
    options.keepalive = body.length < 30000; // survives a reload; browsers limit such requests to 64 kB
    for (;;) {
      try {
        return await (await request(`api/${action}`, options)).json();
      } catch (error) {
        if (error.status && error.status !== 403) return void this.onError(error.message);
        this.onConnection(false);
        await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
      }
    }
  }

  async waitUntilSaved() {
    while (this.pendingCount) await this.#queue;
  }

  /** Resolves to the `ImageBitmap` of a frame, from a least-recently-used cache. */
  loadImage(frameNumber) {
    let image = this.#images.get(frameNumber);
    if (!image) {
      image = request(`frames/${frameNumber}`).then(async (response) => createImageBitmap(await response.blob()));
      image.catch(() => this.#images.delete(frameNumber));
    }
    this.#images.delete(frameNumber);
    this.#images.set(frameNumber, image);
    if (this.#images.size > MAX_CACHED_IMAGES) this.#images.delete(this.#images.keys().next().value);
    return image;
  }
}

export function isEqual(first, second) {
  if (!first || !second || typeof first !== "object") return first === second;
  const keys = Object.keys(first);
  return keys.length === Object.keys(second).length && keys.every((key) => isEqual(first[key], second[key]));
}

/** Immutable items, identified by value. An edit is the items that it removes and adds, so two tabs' edits merge. */
export class EditableList {
  items = [];
  undoStack = [];
  redoStack = [];

  constructor(saveEdit) {
    this.saveEdit = saveEdit;
  }

  find(item) {
    return this.items.find((other) => isEqual(item, other)) ?? null;
  }

  edit(removed, added) {
    if (isEqual(removed, added)) return;
    this.undoStack.push([removed, added]);
    this.redoStack = [];
    this.#apply(removed, added);
  }

  undo() {
    this.#revert(this.undoStack, this.redoStack);
  }

  redo() {
    this.#revert(this.redoStack, this.undoStack);
  }

  #revert(source, target) {
    if (!source.length) return;
    const [removed, added] = source.pop();
    target.push([added, removed]);
    this.#apply(added, removed);
  }

  #apply(removed, added) {
    this.saveEdit(removed, added);
    const remaining = added.filter((item) => !this.find(item));
    const replace = (item) => (removed.some((other) => isEqual(item, other)) ? remaining.splice(0, 1) : [item]);
    this.items = [...this.items.flatMap(replace), ...remaining];
  }
}
