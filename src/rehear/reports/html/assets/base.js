"use strict";

const byId = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");

const KIND_NAMES = {
  "wrong-ready": "wrong, ready",
  "wrong-review": "wrong, review",
  "right-ready": "right, ready",
  "right-review": "right, review",
  "newly-wrong-ready": "newly wrong and ready",
  "newly-review": "newly in review",
};
const kindName = (kind) => KIND_NAMES[kind] ?? kind.replaceAll("-", " ");

// Strings become text nodes. Nothing on these pages parses a string as HTML.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function badge({ kind, confidence }) {
  return element("span", `badge ${kind}`, kindName(kind), confidence && ` · ${confidence}`);
}

function evidence(parts) {
  const blocks = parts.map(([title, text]) => {
    const block = element("pre", "", text);
    block.tabIndex = 0;
    return element("div", /^Request( \d+)?$|, baseline$/.test(title) ? "new-row" : "", element("h4", "", title), block);
  });
  return element("div", "evidence", ...blocks);
}

function isShortcut(event) {
  return !(event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input:not([type=range]), select"));
}

byId("theme").addEventListener("click", () => {
  const root = document.documentElement.dataset;
  const dark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = dark ? "light" : "dark";
});
