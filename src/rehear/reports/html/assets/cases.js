const PAGE_SIZE = 25;
const OUTCOMES = ["right-ready", "wrong-ready", "right-review", "wrong-review", "failed", "unknown"];

async function unpack(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// A long name such as card_not_working may break after a joint, and nowhere else unless it must.
function breakable(className, text) {
  return element("span", className, ...text.split(/(?<=[_./])/).flatMap((piece) => [piece, element("wbr", "")]));
}

function caseSummary(line, kind) {
  const answers = element("span", "answers");
  const add = (name, ...parts) => answers.append(element("span", "note", name), element("span", "said", ...parts));
  if (line.expected) add("label", breakable("", line.expected));
  line.outcomes.forEach((outcome, run) => {
    if (line.outcomes.length > 1) add(["baseline", "candidate"][run], breakable("", outcome.answer), badge(outcome));
    else add(/passed|checks/.test(kind) ? "checks" : "answer", breakable("", outcome.answer), badge({ ...outcome, kind }));
  });
  const about = element("span", "about", [line.id, ...(line.tags ?? [])].join(" · "));
  return element("summary", "", element("span", "", element("span", "gist", line.gist), about), answers);
}

// A wrong answer that is ready is also among "wrong" and among "ready".
function kindsOf(kind) {
  return /^(right|wrong)-/.test(kind) ? [kind, ...kind.split("-")] : [kind];
}

function chip(text, changes, className = "chip") {
  const made = element("button", className, text);
  made.addEventListener("click", () => view.change(changes));
  return made;
}

function startCases({ lines, bundles, texts, names }) {
  const [list, search, kinds, more] = ["case-list", "search", "kind", "show-more"].map(byId);
  let [matches, kindOf, shown, searched] = [[], null, null, null];

  function caseElement(position) {
    const made = element("details", "case", caseSummary(lines[position], kindOf(position)));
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

  // Made at the first search, not while the page opens.
  async function searchable() {
    const all = await Promise.all(texts.map(unpack));
    return [lines.map(({ id }) => folded(id)), all.flat().map(folded)];
  }

  function offerKinds(positions, chosen) {
    const tally = new Map(chosen ? [[chosen, 0]] : []);
    for (const kind of positions.flatMap((at) => kindsOf(kindOf(at)))) tally.set(kind, (tally.get(kind) ?? 0) + 1);
    const options = [...tally].map(([kind, cases]) => new Option(`${kindName(kind)} (${count(cases)})`, kind));
    kinds.replaceChildren(new Option("Every outcome", ""), ...options);
    kinds.value = chosen;
  }

  async function filter({ q = "", kind = "", of = "", at = "", parts = "" }) {
    const wanted = JSON.stringify([q, kind, of, at, parts]);
    if (wanted === shown) return;
    shown = wanted;
    if (search.value !== q) search.value = q;
    const terms = termsOf(q);
    if (terms.length && !searched) byId("found").textContent = "Searching…";
    const [ids, bodies] = terms.length ? await (searched ??= searchable()) : [];
    if (wanted !== shown) return;

    const stop = at && byId("stops") ? stopAt(at) : -1;
    kindOf = (position) => (stop < 0 ? lines[position].kind : OUTCOMES[names[lines[position].sweep][stop]]);
    const isOfKind = (position) => !kind || kindsOf(kindOf(position)).includes(kind);
    const group = names.indexOf(of);
    const members = [...lines.keys()].filter((position) => !of || lines[position].groups?.includes(group));
    const loose = holding(terms.map(({ part }) => part), members, ids, bodies);
    const found = parts ? loose : holding(terms.map(({ whole }) => whole), loose, ids, bodies);
    matches = found.filter(isOfKind);
    const inside = loose.filter(isOfKind).length - matches.length;

    offerKinds(found, kind);
    byId("found").textContent = `${count(matches.length)} of ${count(lines.length)}`;
    byId("chips").replaceChildren(
      ...[
        of && chip(of, { of: "" }),
        stop >= 0 && chip(`outcomes at threshold ${at}`, { at: "" }),
        parts && chip("parts of words too", { parts: "" }),
        inside && chip(`Add ${count(inside)} with it inside a longer word`, { parts: "1" }, "offer"),
      ].filter(Boolean),
    );
    byId("unsearched")?.toggleAttribute("hidden", !terms.length);
    list.replaceChildren();
    showMore();
  }

  search.addEventListener("input", () => view.change({ q: search.value }));
  kinds.addEventListener("change", () => view.change({ kind: kinds.value }));
  more.addEventListener("click", () => showMore()[0].firstChild.focus());
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || !isShortcut(event)) return;
    event.preventDefault();
    search.focus();
  });
  view.watch(filter);
}

if (byId("case-data")) startCases(JSON.parse(byId("case-data").textContent));
