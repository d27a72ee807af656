const byId = (id) => document.getElementById(id);

const PATIENCE_MS = 35_000; // A little more than the longest turn that a desk may allow.

const WHY_A_PERSON = {
  "no-clear-route": "No single queue fits.",
  "low-confidence": "The model is not sure which queue fits.",
  "fallback-review": "Neither model is sure which queue fits.",
  "primary-failed": "The model could not be asked.",
  "fallback-failed": "The second model could not be asked.",
  "clarification-failed": "The model could not be asked.",
  "clarification-uncertain": "The model is not sure that the request says enough.",
  "timed-out": "The model took too long.",
  "unresolved-answer": "The answer did not settle the question.",
  "question-limit": "Something is still missing, and there have been enough questions.",
};

let turn = null; // What the server has accepted so far.
let asked = null; // The requirement that the next message answers.

function show(speaker, text) {
  const line = document.createElement("p");
  line.className = speaker;
  line.textContent = text;
  byId("log").append(line);
}

function words(reply) {
  if (reply.action === "propose_question") return reply.question;
  if (reply.action === "propose_route") return `Proposed queue: ${reply.route}`;
  return `A person should read this. ${WHY_A_PERSON[reply.reason] ?? ""}`;
}

async function send(next) {
  const response = await fetch("/api/turn", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(next),
    signal: AbortSignal.timeout(PATIENCE_MS),
  }).catch(() => {
    throw new Error("The server cannot be reached. Your text is still here.");
  });
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}

byId("form").addEventListener("submit", async (event) => {
  event.preventDefault();
  const text = byId("text").value;
  const next = turn
    ? { ...turn, answers: [...turn.answers, { requirementId: asked, text }] }
    : { request: text, answers: [] };
  byId("send").disabled = true;
  byId("send").textContent = "Sending…";
  byId("error").textContent = "";
  try {
    const reply = await send(next);
    [turn, asked] = [next, reply.requirementId];
    show("customer", text);
    show(`desk ${reply.action}`, words(reply));
    byId("trace").textContent = JSON.stringify({ reason: reply.reason, trace: reply.trace }, null, 2);
    byId("why").hidden = byId("restart").hidden = false;
    byId("form").hidden = !asked;
    byId("prompt").textContent = "Your answer";
    byId("text").value = "";
    byId(asked ? "text" : "restart").focus();
  } catch (error) {
    byId("error").textContent = error.message;
  } finally {
    byId("send").disabled = false;
    byId("send").textContent = "Send";
  }
});

byId("restart").addEventListener("click", () => location.reload());
