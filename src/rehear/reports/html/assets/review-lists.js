const YES_NO = [[true, "Yes"], [false, "No"]];
const IDENTITIES = [["correct", "Yes"], ["misdescribed", "Described wrongly"], ["nonexistent", "Does not exist"]];

let row = 0;
let drawnCase;

// A question's `place` is the object that holds its answer in a form, and its name there.
function topics() {
  const ask = (key, text, name, answers = YES_NO) => ({ key, text, answers, place: (form) => [form, name] });
  const interests = view.interests.map((interest, index) => ({
    key: index < 9 ? `${index + 1}` : "",
    text: `Serves “${interest}”`,
    answers: YES_NO,
    place: (form) => [form.interests, index],
  }));
  return {
    Identity: [ask("i", "Exists, as described", "identity", IDENTITIES)],
    Taste: [ask("f", "Fits this listener", "fits"), ...interests, ask("u", "Usefully unfamiliar", "unfamiliar")],
    Playback: [ask("p", "The preview works", "preview"), ask("e", "The exported track works", "exported")],
  };
}

function answerTo(question, form) {
  const [holder, name] = question.place(form);
  return holder[name];
}

async function save(change) {
  if (!view.items.length) return;
  const form = structuredClone(view.items[row].form);
  change(form);
  await request(view.position, form);
  byId("status").textContent = `Saved ${view.items[row].name}.`;
}

function setAnswer(question, choose) {
  enqueue(() =>
    save((form) => {
      const [holder, name] = question.place(form);
      holder[name] = choose(holder[name]);
    }),
  );
}

function questionElement(question, form) {
  const values = question.answers.map(([value]) => value);
  const key = question.key ? element("kbd", "", question.key.toUpperCase()) : "";
  const title = element("span", "", key, " ", question.text);
  title.dataset.key = question.key;
  title.addEventListener("click", () => setAnswer(question, (old) => values[values.indexOf(old) + 1] ?? null));
  const buttons = question.answers.map(([value, text], index) => {
    const button = element("button", index ? "fault" : "", text);
    button.ariaPressed = answerTo(question, form) === value;
    button.addEventListener("click", () => setAnswer(question, (old) => (old === value ? null : value)));
    return button;
  });
  return Object.assign(element("div", "question", title, ...buttons), { role: "group", ariaLabel: question.text });
}

function rowElement({ name, form }, position) {
  const questions = Object.values(topics()).flat();
  const answered = questions.filter((question) => answerTo(question, form) !== null).length;
  const button = element("button", "", name, element("span", "note", answered ? `${answered}/${questions.length}` : ""));
  button.ariaCurrent = position === row;
  button.addEventListener("click", () => enqueue(() => showRow(position)));
  return element("li", "", button);
}

function draw() {
  if (drawnCase !== view.position) [drawnCase, row] = [view.position, 0];
  byId("no-rows").hidden = view.items.length > 0;
  byId("workspace").hidden = view.items.length === 0;
  if (!view.items.length) return;
  const buttons = () => [...byId("workspace").querySelectorAll("button")];
  const focused = buttons().indexOf(document.activeElement);
  const { name, facts, form } = view.items[row];
  byId("rows").replaceChildren(...view.items.map(rowElement));
  byId("rows").scrollTop = byId("rows").children[row].offsetTop - byId("rows").clientHeight / 2;
  byId("name").textContent = name;
  byId("facts").replaceChildren(...definitions(facts));
  const groups = Object.entries(topics()).map(([topic, questions]) =>
    element("div", "topic", element("h3", "", topic), ...questions.map((each) => questionElement(each, form))),
  );
  byId("questions").replaceChildren(...groups);
  byId("note").value = form.note;
  buttons()[focused]?.focus();
}

function showRow(position) {
  row = Math.max(0, Math.min(position, view.items.length - 1));
  draw();
}

onClick("next-row", () => (row + 1 < view.items.length ? showRow(row + 1) : go(view.position + 1)), { repeats: true });
onClick("previous-row", async () => {
  if (row > 0 || view.position === 0) return showRow(row - 1);
  await go(view.position - 1);
  showRow(Infinity);
}, { repeats: true });
startReview((note) => save((form) => Object.assign(form, { note })));
