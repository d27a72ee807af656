// Giving another label. What is picked or typed is a draft of its case until it is saved or cancelled.

let draft = null; // For each field: the texts `picked`, what is `typed`, and the option that is `lit`.

const draftOf = (texts) => texts.map((picked) => ({ picked, typed: "", lit: null }));
const draftKey = (id = view.id) => `${KEY} draft ${id}`;
const keepDraft = () => (keptInTab[draftKey()] = JSON.stringify(draft));

// The options that match what is typed, best first. A new label comes last, and is never lit unless it is chosen.
function offered(field, { picked, typed }) {
  const wanted = typed.trim().toLowerCase();
  const isKnown = (text) => field.options.some((option) => option.text === text);
  const added = picked.filter((text) => !isKnown(text)).map((text) => ({ text, name: text, meaning: "A new label." }));
  const rank = ({ name, meaning }) => {
    const folded = name.toLowerCase();
    const tests = [name === typed.trim(), folded === wanted, folded.startsWith(wanted), folded.includes(wanted)];
    return [...tests, folded.replaceAll("_", " ").includes(wanted), meaning.toLowerCase().includes(wanted)].indexOf(true);
  };
  const ranked = [...field.options, ...added].map((option) => ({ ...option, rank: rank(option) }));
  const found = ranked.filter((option) => option.rank >= 0).sort((a, b) => a.rank - b.rank);
  if (!wanted || field.isClosed || found[0]?.rank === 0) return found;
  return [...found, { text: typed.trim(), name: `Add “${typed.trim()}”`, meaning: "It is not one of the labels so far.", rank: 9 }];
}

// Takes the lit option. False if something is typed that stands for none.
function take(field, state) {
  if (state.lit === null && state.typed.trim()) return false;
  if (state.lit !== null) state.picked = field.kind === "one" ? [state.lit] : [...new Set([...state.picked, state.lit])];
  Object.assign(state, { lit: null, typed: "" });
  return true;
}

function choiceField(field, state, input) {
  const list = element("div", "options");
  const mark = () => {
    for (const control of list.children) {
      const isPicked = state.picked.includes(control.value) && (field.kind === "many" || !state.typed.trim());
      control.ariaPressed = field.kind === "one" && state.lit !== null ? control.value === state.lit : isPicked;
      control.classList.toggle("lit", control.value === state.lit);
    }
    keepDraft();
  };
  const redraw = () => {
    input.value = state.typed;
    list.replaceChildren(...offered(field, state).map(optionButton));
    mark();
  };
  const optionButton = ({ text, name, meaning }) => {
    const control = button("", element("b", "", ...breakable(name)), element("span", "meaning", meaning));
    Object.assign(control, { value: text, tabIndex: -1 });
    onPress(control, () => {
      if (field.kind === "one") state.lit = text;
      else toggle(text);
      mark();
    });
    return control;
  };
  const toggle = (text) => {
    const wasTyped = state.typed;
    state.picked = state.picked.includes(text) ? state.picked.filter((each) => each !== text) : [...state.picked, text];
    Object.assign(state, { lit: null, typed: "" });
    if (wasTyped) redraw();
  };
  input.placeholder = field.isClosed ? "Type to find a label" : "Type to find or add a label";
  input.addEventListener("input", () => {
    state.typed = input.value;
    const [best] = offered(field, state);
    state.lit = state.typed.trim() && best?.rank < 5 ? best.text : null;
    redraw();
  });
  input.addEventListener("keydown", (event) => {
    const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (by) {
      const controls = [...list.children];
      const next = controls[controls.findIndex((control) => control.value === state.lit) + by];
      state.lit = next?.value ?? state.lit;
      next?.scrollIntoView({ block: "nearest" });
    } else if (event.key === "Enter" && field.kind === "many" && state.lit !== null) toggle(state.lit);
    else return;
    event.preventDefault();
    mark();
  });
  redraw();
  return list;
}

function editorField(field, index) {
  const state = draft[index];
  const input = Object.assign(element(field.kind === "text" ? "textarea" : "input", ""), { autocomplete: "off" });
  const title = field.kind === "many" ? `${field.title}: pick all that apply` : field.title;
  const model = element("p", "note", field.differs ? `The model said: ${field.answer.map(({ name }) => name).join(", ")}` : "");
  const heading = element("label", "", element("span", "", title), model, input);
  if (field.kind !== "text") return element("div", "entry", heading, choiceField(field, state, input));
  Object.assign(input, { value: state.picked[0], placeholder: "Blank means none" });
  input.rows = Math.min(6, Math.ceil(input.value.length / 60) || 1);
  input.addEventListener("focus", () => input.select(), { once: true });
  input.addEventListener("input", () => {
    state.picked = [input.value];
    keepDraft();
  });
  return element("div", "entry", heading);
}

function drawEditor() {
  byId("editor").hidden = byId("editing").hidden = !draft;
  byId("verdicts").hidden = byId("labelled").hidden = Boolean(draft);
  byId("fields").replaceChildren(...(draft ? view.fields.map(editorField) : []));
}

function openEditor() {
  if (!view) return;
  stay();
  if (!draft) {
    draft = draftOf(view.texts);
    drawEditor();
  }
  // On a phone, a keyboard would cover the labels.
  if (matchMedia("(pointer: coarse)").matches) byId("editor").scrollIntoView();
  else byId("fields").querySelector("input, textarea").focus();
}

function closeEditor(id) {
  delete keptInTab[draftKey(id)];
  if (id !== view?.id) return;
  draft = null;
  drawEditor();
}

function cancel() {
  refusal = "";
  closeEditor(view.id);
  drawState();
}

function save() {
  if (!draft || wish) return;
  const unclear = view.fields.findIndex((field, index) => !take(field, draft[index]));
  if (unclear < 0) {
    drawEditor();
    keepDraft();
    return judge("corrected", { texts: draft.map(({ picked }) => picked) });
  }
  const advice = view.fields[unclear].isClosed ? "Pick one from the list." : "Pick one, or choose to add it.";
  refusal = `Not saved: “${draft[unclear].typed.trim()}” is not one of the labels. ${advice}`;
  drawState();
}

hooks.opened = () => {
  foldOthers();
  draft = JSON.parse(keptInTab[draftKey()] ?? "null");
  drawEditor();
};
// With a slow server, the draft may have changed since it was sent.
hooks.saved = ({ case: id, value }) => {
  const asSent = JSON.stringify(draftOf(value?.texts ?? []));
  if (keptInTab[draftKey(id)] === asSent) closeEditor(id);
};

// While a draft is open, a stray letter gives no verdict.
const usualKey = hooks.key;
hooks.key = (key) => (draft && "cmuxz".includes(key) ? null : usualKey(key));

onPress(byId("edit"), openEditor);
onPress(byId("save"), save);
onPress(byId("cancel"), cancel);
document.addEventListener("keydown", (event) => {
  const isElsewhere = event.target.matches("#note, #words, #place, select, summary, button:not(.options *, #edit)");
  if (!draft || isElsewhere || event.defaultPrevented || event.isComposing || event.repeat) return;
  if (event.key === "Escape") cancel();
  if (event.key === "Enter" && !event.shiftKey) {
    event.preventDefault();
    save();
  }
});
startReview();
