function filterRecipes({ q = "" }) {
  if (byId("search").value !== q) byId("search").value = q;
  const words = q.toLowerCase().match(/\S+/g) ?? [];
  const cards = [...document.querySelectorAll(".recipes li")];
  for (const card of cards) {
    const text = `${card.closest("section").firstElementChild.textContent} ${card.textContent}`.toLowerCase();
    card.hidden = !words.every((word) => text.includes(word));
  }
  for (const section of document.querySelectorAll(".collection")) section.hidden = !section.querySelector("li:not([hidden])");
  byId("found").textContent = `${cards.filter((card) => !card.hidden).length} of ${cards.length} recipes`;
}

if (byId("search")) {
  byId("search").addEventListener("input", () => view.change({ q: byId("search").value }, "recipes"));
  view.watch(filterRecipes);
}
