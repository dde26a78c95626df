"use strict";

const PAGE_SIZE = 100;
const SVG_TAGS = new Set(["svg", "rect", "line", "text", "title"]);

// Strings become text nodes, so nothing in the data is ever parsed as markup.
function element(tag, attributes, ...children) {
  const node = SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

const number = (value) => value.toLocaleString("en-US");

// Fills `list` a page at a time, and returns the button that adds the next.
function paged(list, items, render) {
  let shown = 0;
  const more = element("button", { class: "more", click: showMore });
  function showMore() {
    list.append(...items.slice(shown, (shown += PAGE_SIZE)).map(render));
    more.hidden = shown >= items.length;
    more.textContent = `Show more of the other ${number(Math.max(0, items.length - shown))}`;
  }
  showMore();
  return more;
}
