// The page's one line to the server. A change names its case, and waits in the browser's storage until it is saved.

const KEY = byId("review").dataset.key;
const RETRY_MS = 2000;
const BATCH = 50;

let view = null; // The case on screen.
let wish = null; // Where to go once the changes are saved.
let turn = 0; // Counts changes of mind, so that a late answer moves nothing.
let syncing = false;
let again = false;
let syncTimer;

// A browser may forbid storage. Work then lasts only as long as the page.
function storage(name) {
  try {
    return window[name] ?? {};
  } catch {
    return {};
  }
}
const kept = storage("localStorage");
const keptInTab = storage("sessionStorage");

// Each change has a key of its own, so that two tabs never overwrite each other's.
const slot = (change) => `${KEY} ${change.id}`;
const leftOver = Object.keys(kept).filter((key) => key.startsWith(`${KEY} `));
let outbox = leftOver.sort().map((key) => JSON.parse(kept[key]));
const sent = new WeakSet(outbox);
let lastTime = 0;

function put(fields) {
  lastTime = Math.max(Date.now(), lastTime + 1);
  const change = { ...fields, id: `${lastTime}-${Math.random().toString(36).slice(2, 8)}` };
  const last = outbox.at(-1);
  const isSameNote = last?.field === "note" && ["case", "item", "field"].every((name) => last[name] === change[name]);
  if (isSameNote && !sent.has(last)) {
    change.was = last.was;
    drop([last]);
  }
  outbox.push(change);
  kept[slot(change)] = JSON.stringify(change);
  return change;
}

function drop(changes) {
  outbox = outbox.filter((change) => !changes.includes(change));
  for (const change of changes) delete kept[slot(change)];
}

function valueOf(field, item) {
  const unsaved = outbox.findLast((change) => change.case === view.id && change.item === item && change.field === field);
  return unsaved ? unsaved.value : view.values[item][field];
}

function post(visit, options) {
  for (const change of visit.changes) sent.add(change);
  return fetch("visit", { method: "POST", body: JSON.stringify(visit), ...options });
}

async function answered(request) {
  const stopped = "The review is not running. Start it again, and open its new address in this browser.";
  const response = await request.catch(() => Promise.reject(new Error(stopped)));
  if (!response.ok) throw new Error(response.status === 403 ? stopped : await response.text());
  return response;
}

function sync(delay = 0) {
  clearTimeout(syncTimer);
  if (delay) syncTimer = setTimeout(sync, delay);
  else if (syncing) again = true;
  else exchange();
  drawState();
}

async function exchange() {
  syncing = true;
  try {
    do {
      again = false;
      const [changes, asked, turnAsked] = [outbox.slice(0, BATCH), wish, turn];
      const isWhole = changes.length === outbox.length;
      const visit = { changes, wish: asked?.place ?? { case: view?.id }, filter: filter() };
      const answer = await (await answered(post(visit))).json();
      drop(changes);
      const isCurrent = isWhole && turn === turnAsked;
      if (isCurrent) wish = null;
      else again = true;
      received(answer, changes, isCurrent && (asked ?? {}));
    } while (again);
  } catch (error) {
    drawTrouble(error.message);
    syncTimer = setTimeout(sync, RETRY_MS);
  }
  syncing = false;
  drawState();
}

// `options` are for the page: the `item` to open, the case just `judged`, and whether it `replaces` this history entry.
function go(place, options = {}, delay = 0) {
  wish = { place: { case: view?.id, ...place }, ...options };
  turn += 1;
  sync(delay);
}

function stay() {
  if (!wish || !view) return;
  wish = null;
  turn += 1;
  sync();
}

addEventListener("pagehide", () => outbox.length && post({ changes: outbox }, { keepalive: true }).catch(() => {}));
addEventListener("pageshow", (event) => event.persisted && sync());
addEventListener("focus", () => view && sync()); // Another tab may have changed this case.
