const VERDICTS = ["right", "wrong", "unsure"];
const READING_MS = 400;
let drawn; // The position on screen.
let readable; // The same, once it has been there for long enough to be seen.
let timer;

function draw() {
  byId("expected").replaceChildren(...definitions(view.expected));
  byId("answer").replaceChildren(...definitions(view.answer));
  byId("rationale").textContent = view.rationale;
  byId("rubric").textContent = view.rubric;
  byId("verdict").textContent = view.verdict ? `you said ${view.verdict}` : "";
  byId("withdraw").hidden = !view.verdict;
  byId("note").value = view.note;
  const gap = `Case ${count(view.waiting + 1)} has no verdict, so later ones do not count yet. If it is hard, say Unsure.`;
  byId("gap").textContent = view.waiting !== null && view.waiting < view.position ? gap : "";
  if (drawn !== view.position) {
    drawn = view.position;
    allow(null);
    clearTimeout(timer);
    timer = setTimeout(allow, READING_MS, drawn);
  }
}

function allow(position) {
  readable = position;
  for (const id of VERDICTS) byId(id).ariaDisabled = position === null;
}

async function judge(action) {
  await request(view.position, { action, note: view.note });
  const last = view.waiting === null ? " Every answer has a verdict." : "";
  byId("status").textContent = `Saved ${view.line.id}: ${view.verdict ?? "withdrawn"}.${last}`;
  if (view.verdict) await go(view.position + 1);
}

// A verdict is for the case that was on screen when it was given, and never waits for the next one.
for (const action of VERDICTS) {
  byId(action).addEventListener("click", (event) => {
    const position = readable;
    if (event.detail < 2) enqueue(() => view.position === position && judge(action));
  });
}
onClick("withdraw", () => view.verdict && judge("withdraw"));
startReview((note) => request(view.position, { action: "note", note }));
