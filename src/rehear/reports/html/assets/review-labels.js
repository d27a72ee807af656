const MAX_SUGGESTIONS = 12;
let suggestions = [];
let picked = -1;

function draw() {
  const label = view.correction ? [element("del", "", view.expected), " ", view.correction] : [view.expected];
  byId("expected").replaceChildren(...label);
  byId("rationale").textContent = view.rationale;
  Object.assign(byId("verdict"), { textContent: view.verdict ?? "", className: `badge ${view.verdict}` });
  byId("answer").textContent = view.answer;
  byId("outcome").replaceChildren(badge(view.line.outcomes[0]));
  byId("confirm").firstChild.data = view.correction ? "Restore the label " : "Confirm the label ";
  byId("accept").disabled = !view.canAccept;
  byId("withdraw").hidden = !view.verdict;
  byId("note").value = view.note;
  closeEditor();
}

async function judge(action, values) {
  await request(view.position, { action, values, note: view.note });
  const verdict = view.correction ? `corrected to ${view.correction}` : (view.verdict ?? "withdrawn");
  const last = view.position === view.total - 1 ? " That was the last case." : "";
  byId("status").textContent = `Saved ${view.line.id}: ${verdict}.${last}`;
  if (view.verdict) await go(view.position + 1);
}

// The best match is picked as you type. Moving up from it leaves what was typed, for a label that is new.
function suggest(input, choices, typed) {
  const text = typed.trim().toLowerCase();
  const rank = (choice) => (choice === typed ? -2 : choice.toLowerCase() === text ? -1 : choice.toLowerCase().indexOf(text));
  suggestions = choices.filter((choice) => choice.toLowerCase().includes(text)).sort((a, b) => rank(a) - rank(b));
  pick(input, text && suggestions.length ? 0 : -1);
}

function pick(input, index) {
  picked = Math.max(-1, Math.min(index, suggestions.length - 1));
  const first = Math.max(0, picked - MAX_SUGGESTIONS + 1);
  const buttons = suggestions.slice(first, first + MAX_SUGGESTIONS).map((choice, offset) => {
    const button = Object.assign(element("button", "", choice), { type: "button", tabIndex: -1 });
    button.ariaPressed = first + offset === picked;
    button.addEventListener("click", () => {
      input.value = choice;
      input.focus();
    });
    return button;
  });
  byId("choices").replaceChildren(...buttons);
}

function labelField({ path, value, choices }) {
  const input = Object.assign(element("input", ""), { value, autocomplete: "off", spellcheck: false });
  input.addEventListener("focus", () => suggest(input, choices, ""));
  input.addEventListener("input", () => suggest(input, choices, input.value));
  input.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      event.preventDefault();
      pick(input, picked + step);
    } else if (["Enter", "Tab"].includes(event.key) && picked >= 0) {
      input.value = suggestions[picked];
    }
  });
  return element("label", "field", element("span", "", path), input);
}

function openEditor() {
  byId("fields").replaceChildren(...view.fields.map(labelField));
  byId("editor").hidden = false;
  const first = byId("fields").querySelector("input");
  first.focus();
  first.select();
}

function closeEditor() {
  if (byId("editor").contains(document.activeElement)) document.activeElement.blur();
  byId("editor").hidden = true;
}

for (const action of ["confirm", "doubt"]) onClick(action, () => judge(action));
onClick("accept", () => view.canAccept && judge("accept"));
onClick("withdraw", () => view.verdict && judge("withdraw"));
byId("edit").addEventListener("click", () => beginTyping(openEditor));
byId("editor").addEventListener("keydown", (event) => event.key === "Escape" && closeEditor());
byId("editor").addEventListener("submit", (event) => {
  event.preventDefault();
  const values = [...byId("fields").querySelectorAll("input")].map((input) => input.value);
  const { position } = view;
  enqueue(() => view.position === position && judge("correct", values));
});
startReview((note) => request(view.position, { action: "note", note }));
