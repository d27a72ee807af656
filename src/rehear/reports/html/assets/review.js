// What both kinds of review share. `draw` comes from the script of each kind.

let view;
let queue = Promise.resolve();

// Keys may come faster than answers. Each step waits its turn, and a failure drops those that were waiting.
let failures = 0;
function enqueue(step) {
  const failuresBefore = failures;
  queue = queue
    .then(() => failures === failuresBefore && step())
    .catch((error) => {
      failures += 1;
      byId("problem").textContent = error.message;
    });
}

async function request(position, form) {
  const failure = (cause) => new Error(form ? `Not saved: ${view.line.id}. ${cause}` : cause);
  const options = form && { method: "POST", body: JSON.stringify(form) };
  const response = await fetch(`cases/${position}`, options).catch(() => {
    throw failure("The review has stopped. Start it again, and open its new address.");
  });
  if (!response.ok) throw failure(await response.text());
  view = await response.json();
  if (form) byId("problem").textContent = ""; // Moving on must not hide that something was not saved.
  drawFrame();
  draw();
}

async function go(position) {
  if (position >= 0 && position < view.total) await request(position);
}

function definitions(pairs) {
  return pairs.flatMap(([term, text]) => [element("dt", "", term), element("dd", "", text)]);
}

function drawFrame() {
  Object.assign(byId("place"), { max: view.total, value: view.position + 1 });
  Object.assign(byId("progress"), { max: view.total, value: view.started });
  byId("total").textContent = `of ${count(view.total)}`;
  byId("started").textContent = `${count(view.started)} reviewed`;
  byId("previous").disabled = view.position === 0;
  byId("next").disabled = view.position === view.total - 1;
  byId("input").replaceChildren(...definitions(view.input));
  byId("about").textContent = [view.line.id, ...(view.line.tags ?? [])].join(" · ");
  byId("parts").replaceChildren(evidence(view.evidence));
}

// The second half of a double click would land on the next case, which nobody has seen. Only paging may repeat.
function onClick(id, step, { repeats = false } = {}) {
  byId(id).addEventListener("click", (event) => (repeats || event.detail < 2) && enqueue(step));
}

// Until a field has the focus, the letters that are meant for it must not act as shortcuts.
let awaitingField = false;
function beginTyping(focus) {
  awaitingField = true;
  enqueue(focus);
  queue = queue.then(() => (awaitingField = false));
}

function startReview(saveNote) {
  onClick("previous", () => go(view.position - 1), { repeats: true });
  onClick("next", () => go(view.position + 1), { repeats: true });
  byId("place").addEventListener("change", ({ target }) => {
    const position = Math.round(target.valueAsNumber) - 1;
    enqueue(() => request(position >= 0 && position < view.total ? position : view.position));
  });
  byId("note").addEventListener("change", ({ target: { value } }) => enqueue(() => saveNote(value)));
  document.addEventListener("keydown", (event) => {
    if (["Enter", "Escape"].includes(event.key) && event.target.matches("#note, #place")) event.target.blur();
    if (event.repeat || awaitingField || !isShortcut(event)) return;
    const key = event.key.toLowerCase();
    const control = [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key);
    if (!control) return;
    event.preventDefault();
    if (control.matches("input")) beginTyping(() => control.focus());
    else control.dispatchEvent(new MouseEvent("click"));
  });
  enqueue(() => request(byId("review").dataset.first));
}
