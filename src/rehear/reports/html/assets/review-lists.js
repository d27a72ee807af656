// Separate questions about each row of a list.

const YES_NO = [[true, "Yes"], [false, "No"]];
const IDENTITIES = [["correct", "Yes"], ["misdescribed", "Described wrongly"], ["nonexistent", "Does not exist"]];

function topics() {
  const ask = (key, text, field, answers = YES_NO) => ({ key, text, field, answers });
  const interests = Object.entries(view.interests).map(([field, interest], index) =>
    ask(index < 9 ? `${index + 1}` : "", `Serves “${interest}”`, field),
  );
  return {
    Identity: [ask("i", "Exists, as described", "identity", IDENTITIES)],
    Taste: [ask("f", "Fits this listener", "fits"), ...interests, ask("u", "Usefully unfamiliar", "unfamiliar")],
    Playback: [ask("p", "The preview works", "preview"), ask("e", "The exported track works", "exported")],
  };
}

function answer(field, choose) {
  if (!mayJudge()) return;
  change(field, choose(valueOf(field, item)));
  sync();
}

function questionElement({ key, text, field, answers }) {
  const values = answers.map(([value]) => value);
  const shortcut = element("kbd", "", key.toUpperCase());
  shortcut.hidden = !key;
  shortcut.dataset.shortcut = key;
  onPress(shortcut, () => answer(field, (old) => values[values.indexOf(old) + 1] ?? null));
  const buttons = answers.map(([value, name], index) => {
    const control = Object.assign(button(index ? "verdict fault" : "verdict", name), { field, answer: value });
    onPress(control, () => answer(field, (old) => (old === value ? null : value)));
    return control;
  });
  const question = element("div", "question", element("span", "", shortcut, " ", text), ...buttons);
  return Object.assign(question, { id: field, role: "group", ariaLabel: text });
}

function rowElement(name, row) {
  const control = button("", name, element("span", "note"));
  control.addEventListener("click", () => showRow(row));
  return element("li", "", control);
}

function draw() {
  const questions = Object.values(topics()).flat();
  fill("rows", view.items.map(({ name }) => name), (names) => names.map(rowElement));
  byId("rows").querySelectorAll("button").forEach((control, row) => {
    const answered = questions.filter(({ field }) => valueOf(field, row) !== null).length;
    control.lastChild.textContent = answered ? `${answered}/${questions.length}` : "";
    control.ariaCurrent = row === item;
  });
  byId("name").textContent = view.items[item].name;
  byId("row").textContent = `${item + 1} of ${view.items.length}`;
  fill("facts", view.items[item].facts, definitions);
  fill("questions", topics(), (all) =>
    Object.entries(all).map(([topic, some]) => element("div", "topic", element("h3", "", topic), ...some.map(questionElement))),
  );
  for (const control of byId("questions").querySelectorAll("button")) {
    control.ariaPressed = valueOf(control.field, item) === control.answer;
  }
}

function showRow(row) {
  stay();
  openRow(row, false);
  remember();
  if (byId("name").getBoundingClientRect().top < 60) byId("name").scrollIntoView();
}

function stepRow(by) {
  if (!view || wish) return;
  if (view.items[item + by]) showRow(item + by);
  else if (place !== (by > 0 ? Number(byId("place").max) : 1)) step(by, { item: by > 0 ? 0 : Infinity });
}

byId("next-row").addEventListener("click", () => stepRow(1));
byId("previous-row").addEventListener("click", () => stepRow(-1));
startReview();
