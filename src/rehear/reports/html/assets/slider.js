const STOPS = JSON.parse(byId("stops")?.textContent ?? "[]");
const stopAt = (threshold) => STOPS.findIndex(({ text }) => text.threshold === threshold);

function startSlider(slider) {
  const within = (selector) => byId("explorer").querySelectorAll(selector);

  function show() {
    const { text, bar, point } = STOPS[slider.value];
    for (const place of within("[data-show]")) place.textContent = text[place.dataset.show];
    for (const part of within("[data-part]")) part.style.flexGrow = bar[part.dataset.part];
    for (const link of within("a")) link.setAttribute("href", link.hash.replace(/at=.*/, `at=${text.threshold}`));
    slider.ariaValueText = `${text.threshold}: ${text.ready} ready, ${text.wrong} of them wrong, ${text.review} to review`;
    const cursor = byId("cursor");
    cursor.setAttribute("visibility", point ? "visible" : "hidden");
    if (point) ["cx", "cy"].forEach((name, axis) => cursor.setAttribute(name, `${point[axis] * 100}%`));
  }

  // A list that shows the outcomes at a threshold follows the slider.
  function choose(stop) {
    const { threshold } = STOPS[stop].text;
    view.change({ slider: threshold, at: view.state.at && threshold }, "confidence");
  }

  slider.addEventListener("input", show);
  slider.addEventListener("change", () => choose(slider.value));
  for (const button of within("[data-stop]")) button.addEventListener("click", () => choose(button.dataset.stop));
  view.watch((state) => {
    const stop = stopAt(state.slider);
    slider.value = stop < 0 ? slider.defaultValue : stop;
    show();
  });
}

if (byId("threshold")) startSlider(byId("threshold"));
