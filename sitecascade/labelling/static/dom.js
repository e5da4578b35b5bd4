// DOM helpers. Text is only ever assigned as text, never parsed as markup.

export const getElement = (id) => document.getElementById(id);

export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function createSwatch(colour) {
  const swatch = createElement("span", { className: "swatch" });
  swatch.style.background = colour;
  return swatch;
}

export function createOption({ colour, name, count, key, isSelected, onclick }) {
  const children = [createSwatch(colour), createElement("span", { className: "name" }, name)];
  if (count) children.push(createElement("span", { className: "muted" }, String(count)));
  if (key) children.push(createElement("kbd", {}, key));
  return createElement("button", { className: "option", ariaPressed: String(isSelected), onclick }, ...children);
}

/** Set the text of an element and, if `tone` is given, its colour class. */
export function setText(id, text, tone) {
  const element = getElement(id);
  if (element.textContent !== text) element.textContent = text; // an assignment would clear the user's selection
  if (tone) element.className = tone;
}

export function setPill(id, text, tone) {
  setText(id, text, `pill ${tone}`);
  getElement(id).hidden = false;
}

const renderedKeys = new Map();

/** Replace the children of an element only if `inputs` changed, so that polling does not interrupt a click. */
export function renderChildren(id, inputs, createChildren) {
  const key = JSON.stringify(inputs);
  if (renderedKeys.get(id) === key) return;
  renderedKeys.set(id, key);
  getElement(id).replaceChildren(...createChildren());
}

export function formatCount(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : noun.endsWith("x") ? "es" : "s"}`;
}
