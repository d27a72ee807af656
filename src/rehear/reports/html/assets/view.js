// What the reader chose lives in the address, as in #cases?kind=failed&q=refund, so that Back and a copied link work.
const view = {
  listeners: [],
  get section() {
    return location.hash.slice(1).split("?")[0];
  },
  get state() {
    return Object.fromEntries(new URLSearchParams(location.hash.split("?")[1]));
  },
  watch(listener) {
    this.listeners.push(listener);
    listener(this.state);
  },
  show() {
    for (const listener of this.listeners) listener(this.state);
  },
  write(method, section, state) {
    const query = new URLSearchParams(Object.entries(state).filter(([, value]) => value));
    const hash = `#${section}${query.size ? "?" : ""}${query}`;
    if (hash !== location.hash) history[method](null, "", hash);
    this.show();
  },
  change(changes, section = "cases") {
    this.write("replaceState", section, { ...this.state, ...changes });
  },
};

const DOUBLE_CLICK_MS = 500;
let jump = null; // The last click, if it moved the page or replaced the button that it fell on.

// The second click of a double one would land on whatever the first has brought under the pointer.
function isEcho({ detail, timeStamp, x, y }) {
  return detail > 0 && jump && timeStamp - jump.timeStamp < DOUBLE_CLICK_MS && Math.hypot(x - jump.x, y - jump.y) < 8;
}

function follow(event) {
  if (isEcho(event)) {
    event.preventDefault();
    return event.stopPropagation();
  }
  const link = event.target.closest("a[href^='#']");
  jump = link || event.target.closest("#chips") ? event : null;
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const [section, query] = link.hash.slice(1).split("?");
  const chosen = { slider: view.state.slider, ...Object.fromEntries(new URLSearchParams(query)) };
  view.write("pushState", section, query === undefined ? view.state : chosen);
  byId(section).tabIndex = -1;
  byId(section).focus({ preventScroll: true });
  byId(section).scrollIntoView();
}

document.addEventListener("click", follow, { capture: true });
document.addEventListener("mousedown", (event) => isEcho(event) && event.preventDefault());
addEventListener("popstate", () => view.show());
if (performance.getEntriesByType("navigation")[0]?.type === "navigate") byId(view.section)?.scrollIntoView();
