function draw() {
  fill("expected", view.expected, definitions);
  fill("answer", view.answer, definitions);
  byId("rationale").textContent = view.rationale;
  byId("rubric").textContent = view.rubric;
  drawVerdict();
}

startReview();
