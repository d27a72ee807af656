// A label beside the model's answer, field by field.

const IS_LABELLED = byId("comparison").dataset.labelled === "True";

// A long name may break after its underscores, and not in the middle of a word.
function breakable(name) {
  return name.split(/(?<=_)/).flatMap((part) => [part, element("wbr", "")]);
}

function side(caption, field, members, others) {
  const shown = members.map(({ text, name, meaning }) => {
    const isOdd = field.kind === "many" && others && !others.some((other) => other.text === text);
    const value = element("span", name.length > 60 ? "value long" : "value", ...breakable(name));
    const odd = isOdd && text !== "[]" ? element("span", "badge unsure", "only here") : "";
    return element("li", "", value, " ", odd, element("span", "note meaning", meaning));
  });
  return element("div", "", element("h2", caption === "Your label" ? "changed" : "", caption), element("ul", "", ...shown));
}

function fieldRow(field, _, fields) {
  const { title, hint, was, label, answer, differs } = field;
  const isChanged = JSON.stringify(was) !== JSON.stringify(label);
  const own = side(isChanged ? "Your label" : "Label", field, label, differs && !isChanged && answer);
  if (isChanged && IS_LABELLED) own.append(element("del", "note", was.map(({ name }) => name).join(", ")));
  const model = side("Model", field, answer, differs && !isChanged && label);
  const sides = IS_LABELLED ? [own, model] : isChanged ? [model, own] : [model];
  const heading = fields.length > 1 ? element("h3", "", title, " ", differs ? element("span", "badge unsure", "differs") : "") : "";
  return element("div", "versus", heading, ...sides, hint && element("p", "note", hint));
}

function draw() {
  fill("comparison", view.fields, (fields) => fields.toSorted((a, b) => b.differs - a.differs).map(fieldRow));
  byId("outcome").textContent = view.outcome;
  byId("rationale").textContent = view.rationale && `Why it was labelled so: ${view.rationale}`;
  const explained = view.fields.flatMap(({ options }) => options.filter(({ text, meaning }) => meaning && text !== "null"));
  const meanings = [...new Map(explained.map(({ name, meaning }) => [name + meaning, [name, meaning]])).values()];
  byId("glossary").hidden = !meanings.length;
  fill("meanings", meanings, definitions);
  byId("confirm").disabled = !view.canConfirm;
  byId("edit").disabled = !view.fields.length;
  if (IS_LABELLED) byId("accept").disabled = !view.canAccept;
  drawVerdict();
}
