// What every kind of review shares. `draw`, and any of the hooks, come from the scripts of each kind.

const READING_MS = 400;
const DOUBLE_CLICK_MS = 400;
const TYPING_MS = 800;
const FILTERS = ["state", "label", "words"];

const hooks = { opened() {}, saved() {}, key: (name) => name };
let item = 0; // The row of a list. Any other case has just the one.
let place = null;
let justJudged = null; // The case whose verdict brought this one up.
let hasBeenSeen = false;
let readingTimer;
let noteWas = "";
let lastWord = "";
let refusal = "";
let trouble = "";
let undoable = JSON.parse(keptInTab[`${KEY} undo`] ?? "[]");

const filter = () => Object.fromEntries(FILTERS.map((name) => [name, byId(name).value]));
const isFiltered = () => Object.values(filter()).some(Boolean);

function setFilter(values) {
  for (const name of FILTERS) byId(name).value = values[name] ?? "";
}

// Only what has changed is replaced, or a click that is being held would fall between two buttons.
function fill(id, data, make) {
  const [holder, text] = [byId(id), JSON.stringify(data)];
  if (holder.filledWith !== text) holder.replaceChildren(...make(data));
  holder.filledWith = text;
}

function definitions(pairs) {
  return pairs.flatMap(([term, text]) => [element("dt", "", term), element("dd", "", text)]);
}

function button(className, ...children) {
  return Object.assign(element("button", className, ...children), { type: "button" });
}

// The second half of a double click would land on whatever the first has brought up.
let lastClick = null;
function onPress(control, action) {
  control.addEventListener("click", (event) => {
    event.preventDefault();
    const isNear = lastClick && Math.hypot(event.clientX - lastClick.clientX, event.clientY - lastClick.clientY) < 12;
    const isSecond = event.detail > 0 && isNear && event.timeStamp - lastClick.timeStamp < DOUBLE_CLICK_MS;
    lastClick = event.detail > 0 ? event : null;
    if (isSecond || event.detail > 1) return;
    action();
  });
}

function startReading() {
  hasBeenSeen = false;
  clearTimeout(readingTimer);
  readingTimer = setTimeout(() => {
    hasBeenSeen = true;
    drawState();
  }, READING_MS);
}

// A burst of presses is one decision, so each that comes too early starts the wait again.
function mayJudge() {
  if (view && !wish && hasBeenSeen) return true;
  if (!hasBeenSeen) startReading();
  return false;
}

function setUndoable(changes) {
  undoable = changes.slice(-100);
  keptInTab[`${KEY} undo`] = JSON.stringify(undoable);
}

function change(field, value) {
  const subject = { case: view.id, item, field };
  const before = { ...subject, value: valueOf(field, item) };
  setUndoable([...undoable, { before, id: put({ ...subject, value }).id }]);
  refusal = "";
  draw();
}

function undo() {
  const last = undoable.at(-1);
  if (!last) return;
  setUndoable(undoable.slice(0, -1));
  put(last.before);
  go({ case: last.before.case }, { item: last.before.item });
}

// `asked` is the wish that the answer fulfils, or false if the reviewer has changed their mind since.
function received(answer, changes, asked) {
  trouble = "";
  const refused = Object.values(answer.refused);
  if (refused.length) refusal = refused.join(" ");
  setUndoable(undoable.filter(({ id }) => !answer.refused[id]));
  for (const saved of changes.filter(({ id }) => answer.saved[id])) {
    lastWord = answer.saved[saved.id];
    if (saved.case === view?.id) view.values[saved.item][saved.field] = saved.value;
    hooks.saved(saved);
  }
  if (!asked) return;
  if (answer.isEnd && answer.view) {
    const ending = asked.place?.to === "onward" ? lastWord : "";
    lastWord = `${ending} ${answer.counts.waiting ? "No more here." : "You have reviewed every case."}`;
  }
  drawProgress(answer);
  show(answer.view, asked);
}

function show(next, asked) {
  const isNew = next?.id !== view?.id;
  view = next;
  byId("case").hidden = !view;
  byId("nothing").hidden = Boolean(view);
  if (isNew) {
    justJudged = asked.judged;
    startReading();
  }
  if (view) {
    fill("input", view.input, definitions);
    fill("parts", view.evidence, (parts) => [evidence(parts)]);
    byId("about").textContent = view.about;
    const row = asked.item ?? (isNew ? (view.lastRow ?? 0) : item);
    openRow(Math.min(row, view.values.length - 1), isNew);
  }
  const isMove = asked.place && !asked.replaces && (isNew || history.state?.filter.state !== filter().state);
  remember(isMove ? "pushState" : "replaceState");
}

function openRow(row, isNewCase) {
  const isNew = isNewCase || row !== item;
  item = row;
  if (isNew && document.activeElement.closest("#note, #editor")) document.activeElement.blur();
  if (isNewCase) scrollTo(0, 0);
  if (document.activeElement !== byId("note")) byId("note").value = noteWas = valueOf("note", item);
  if (isNew) hooks.opened();
  draw();
}

// In the entry's state, and not in the address, so that no customer's words reach the browser's list of pages.
function remember(how = "replaceState") {
  history[how]({ case: view?.id, item, filter: filter() }, "");
}

function restore() {
  setFilter(history.state?.filter ?? {});
  go({ case: history.state?.case }, { item: history.state?.item, replaces: true });
}

function drawProgress(answer) {
  const { matching, total, counts } = answer;
  place = answer.place;
  byId("place").max = matching;
  if (document.activeElement !== byId("place")) byId("place").value = place ?? "";
  byId("total").textContent = `of ${count(matching)}${isFiltered() ? " found" : ""}`;
  Object.assign(byId("progress"), { max: total, value: total - counts.open });
  const yours = counts.reviewed === total - counts.open ? "" : `, ${count(counts.reviewed)} by you`;
  byId("started").textContent = `${count(total - counts.open)} of ${count(total)} reviewed${yours}`;
  byId("disputed").hidden = !counts.disputed;
  byId("disputed").textContent = `${count(counts.disputed ?? 0)} to settle`;
  byId("advice").textContent = answer.advice;
  byId("caution").hidden = !answer.caution;
  byId("caution-text").textContent = answer.caution;
  byId("skipped").hidden = !counts.skipped;
  byId("clear").disabled = !isFiltered();
  if (isFiltered()) byId("find").ariaExpanded = true;
}

function drawTrouble(message) {
  trouble = `${outbox.length ? "Not saved yet, but kept in this browser. " : ""}${message}`;
}

function drawState() {
  const isReady = Boolean(view) && !wish && hasBeenSeen;
  byId("review").dataset.ready = isReady;
  byId("review").ariaBusy = syncing || outbox.length > 0 || Boolean(wish);
  byId("status").textContent = outbox.length ? "Saving…" : lastWord.trim();
  byId("problem").textContent = trouble || refusal;
  byId("undo").disabled = !undoable.length;
  byId("note").disabled = !view;
}

function step(by, options) {
  if (!view) return;
  const pending = wish?.place.to || wish?.place.case !== view.id ? 0 : (wish.place.step ?? 0);
  go({ step: pending + by }, options);
}

async function download(name) {
  try {
    await answered(post({ changes: outbox }));
    const file = await (await answered(fetch(name))).blob();
    Object.assign(element("a", ""), { href: URL.createObjectURL(file), download: name }).click();
    refusal = "";
  } catch (error) {
    refusal = error.message;
  }
  drawState();
}

function onKey(event) {
  if (event.target.matches("input, select, textarea")) {
    if (["Enter", "Escape"].includes(event.key) && event.target.matches("#note, #place, #words")) event.target.blur();
    return;
  }
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = hooks.key(event.key.toLowerCase());
  const control = [...document.querySelectorAll("[data-shortcut]")].find((each) => each.dataset.shortcut === key);
  if (!control) return;
  event.preventDefault();
  if (control.id === "words") byId("find").ariaExpanded = true;
  if (control.matches("input")) control.focus();
  else control.click();
}

function startReview() {
  byId("previous").addEventListener("click", () => step(-1));
  byId("next").addEventListener("click", () => step(1));
  byId("place").addEventListener("change", ({ target }) => {
    if (target.valueAsNumber >= 1) go({ to: "first", step: Math.min(Math.round(target.valueAsNumber), 1e9) - 1 });
    else target.value = place ?? "";
  });
  onPress(byId("waiting"), () => {
    if (!["", "waiting", "open"].includes(filter().state)) byId("state").value = "";
    go({ to: "waiting" });
  });
  const refilter = (values, place) => () => {
    setFilter(values);
    go(place);
  };
  onPress(byId("skipped"), refilter({}, { to: "skipped" }));
  onPress(byId("disputed"), refilter({ state: "disputed" }, { to: "first" }));
  onPress(byId("clear"), refilter({}, {}));
  onPress(byId("find"), () => (byId("find").ariaExpanded = byId("find").ariaExpanded !== "true"));
  for (const name of ["state", "label"]) {
    byId(name).addEventListener("change", ({ target }) => {
      target.blur(); // Or the next shortcut would pick another of its options.
      go({ to: "first" });
    });
  }
  byId("words").addEventListener("input", () => {
    go(isFiltered() ? { to: "first" } : {}, { replaces: Boolean(history.state?.filter.words) }, TYPING_MS / 2);
  });

  const note = byId("note");
  note.addEventListener("focus", () => {
    stay();
    if (hasBeenSeen || !justJudged) return;
    // A note that is begun before this case could be read is about the one just judged.
    turn += 1;
    show(justJudged, {});
    sync();
    note.focus();
  });
  note.addEventListener("input", () => {
    stay();
    put({ case: view.id, item, field: "note", value: note.value, was: noteWas });
    noteWas = note.value;
    sync(TYPING_MS);
  });
  note.addEventListener("change", () => sync());

  onPress(byId("undo"), undo);
  for (const control of document.querySelectorAll("[data-file]")) onPress(control, () => download(control.dataset.file));
  document.addEventListener("keydown", onKey);
  addEventListener("popstate", restore);
  restore();
}
