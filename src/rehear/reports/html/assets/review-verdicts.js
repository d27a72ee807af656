// One verdict on each case, on its label or on its answer.

const ownVerdict = () => valueOf("verdict", 0);

function judge(verdict, more = {}) {
  change("verdict", { verdict, overrules: view.overrules ?? ownVerdict().overrules, ...more });
  // Doubt usually wants a reason, so the case stays.
  if (verdict && verdict !== "unsure") go({ to: "onward" }, { judged: view });
  else sync();
}

function drawVerdict() {
  const { verdict } = ownVerdict();
  for (const control of document.querySelectorAll("[data-verdict]")) control.ariaPressed = control.dataset.verdict === verdict;
  Object.assign(byId("verdict"), { textContent: verdict ? `You: ${verdict}` : "", className: `badge ${verdict}` });
  byId("withdraw").hidden = !verdict;
  byId("unsure-hint").hidden = verdict !== "unsure";
  byId("dispute").hidden = !view.overrules;
  byId("others").hidden = !view.others.length || Boolean(view.overrules);
  byId("reviewers").textContent = `What ${view.others.map(([name]) => name).join(", ")} said`;
  for (const id of ["remarks", "disputants"]) fill(id, view.others, definitions);
}

// Others' verdicts stay folded until they are asked for, so that a second opinion is a person's own.
function foldOthers() {
  byId("others").open = false;
}
hooks.opened = foldOthers;

// With no verdict here to withdraw, X takes back the last one.
hooks.key = (key) => (key === "x" && view && (wish || !ownVerdict().verdict) ? "z" : key);

for (const control of document.querySelectorAll("[data-verdict]:not(#edit)")) {
  onPress(control, () => mayJudge() && judge(control.dataset.verdict));
}
onPress(byId("withdraw"), () => mayJudge() && judge(null));
