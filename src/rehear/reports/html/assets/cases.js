const PAGE_SIZE = 25;

async function unpack(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function caseSummary(line) {
  const answers = element("span", "answers");
  if (line.expected) answers.append(element("span", "note", "label"), element("span", "", line.expected), element("span", ""));
  line.outcomes.forEach((outcome, run) => {
    const name = line.outcomes.length > 1 ? ["baseline", "candidate"][run] : line.expected ? "answer" : "checks";
    answers.append(element("span", "note", name), element("span", "", outcome.answer), badge(outcome));
  });
  const about = element("span", "about", [line.id, ...(line.tags ?? [])].join(" · "));
  return element("summary", "", element("span", "", element("span", "gist", line.gist), about), answers);
}

// Made at the first search, not while the page opens.
function searchable(line) {
  const texts = () => [line.id, line.gist, line.expected, ...line.outcomes.map(({ answer }) => answer), ...(line.tags ?? [])];
  return (line.searchable ??= texts().join("\n").toLowerCase());
}

function startCases({ lines, bundles }) {
  const [list, search, kind, more] = ["case-list", "search", "kind", "show-more"].map(byId);
  let matches = [];

  function caseElement(position) {
    const made = element("details", "case", caseSummary(lines[position]));
    const fill = async () => {
      const [first, packed] = bundles.findLast(([start]) => start <= position);
      made.append(evidence((await unpack(packed))[position - first]));
    };
    made.addEventListener("toggle", fill, { once: true });
    return made;
  }

  function showMore() {
    const added = matches.slice(list.children.length, list.children.length + PAGE_SIZE).map(caseElement);
    list.append(...added);
    more.hidden = list.children.length === matches.length;
    return added;
  }

  function filter() {
    const words = search.value.toLowerCase().match(/\S+/g) ?? [];
    matches = [...lines.keys()].filter(
      (at) => (!kind.value || lines[at].kind === kind.value) && words.every((word) => searchable(lines[at]).includes(word)),
    );
    byId("found").textContent = `${count(matches.length)} of ${count(lines.length)}`;
    list.replaceChildren();
    showMore();
  }

  for (const [name, group] of Map.groupBy(lines, (line) => line.kind)) {
    kind.append(new Option(`${kindName(name)} (${count(group.length)})`, name));
  }
  search.addEventListener("input", filter);
  kind.addEventListener("change", filter);
  more.addEventListener("click", () => showMore()[0].firstChild.focus());
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || !isShortcut(event)) return;
    event.preventDefault();
    search.focus();
  });
  filter();
}

if (byId("case-data")) startCases(JSON.parse(byId("case-data").textContent));
