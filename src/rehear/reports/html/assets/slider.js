function startSlider(slider) {
  const stops = JSON.parse(byId("stops").textContent);
  const within = (selector) => byId("explorer").querySelectorAll(selector);

  function show() {
    const { text, bar, point } = stops[slider.value];
    for (const place of within("[data-show]")) place.textContent = text[place.dataset.show];
    for (const part of within("[data-part]")) part.style.flexGrow = bar[part.dataset.part];
    slider.ariaValueText = `${text.threshold}: ${text.ready} ready, ${text.wrong} of them wrong, ${text.review} to review`;
    const cursor = byId("cursor");
    cursor.setAttribute("visibility", point ? "visible" : "hidden");
    if (point) ["cx", "cy"].forEach((name, axis) => cursor.setAttribute(name, `${point[axis] * 100}%`));
  }

  slider.addEventListener("input", show);
  for (const button of within("[data-stop]")) {
    button.addEventListener("click", () => {
      slider.value = button.dataset.stop;
      show();
    });
  }
  show();
}

if (byId("threshold")) startSlider(byId("threshold"));
