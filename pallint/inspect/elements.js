"use strict";

// Strings become text nodes, so nothing from the user's code is ever parsed as HTML.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function section(title, aside, ...children) {
  const heading = [element("h1", {}, title), element("span", { className: "faint" }, aside)];
  return element("section", {}, ...heading, ...children);
}
