// Finds and makes elements. Text is always set as text, so that a user's names never become markup.
const $ = selector => document.querySelector(selector);
const $$ = (selector, parent = document) => [...parent.querySelectorAll(selector)];

function append(parent, tag, attributes, text = "") {
  const element = parent.appendChild(document.createElementNS(parent.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

// A screen reader repeats a live region whenever it is written, so the same text is not written again.
function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}
