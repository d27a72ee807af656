// Scripts that put no space between words have no word edges to look for.
const LETTER = String.raw`[[\p{L}\p{N}]--[\p{scx=Han}\p{scx=Hira}\p{scx=Kana}\p{sc=Hang}\p{sc=Thai}\p{sc=Laoo}\p{sc=Khmr}\p{sc=Mymr}]]`;
const IS_LETTER = new RegExp(LETTER, "v");

function folded(text) {
  return text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").replace(/[‘’]/g, "'").replace(/[“”„]/g, '"').toLowerCase();
}

// Each word, and each phrase in quotes. A phrase's words may also be joined by hyphens or underscores.
function termsOf(query) {
  const terms = [...folded(query).matchAll(/"([^"]*)"?|\S+/g)].map(([word, phrase]) => (phrase ?? word).trim());
  return terms.filter(Boolean).map((term) => {
    const body = term.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&").replace(/\s+/g, String.raw`[\s_\-]+`);
    const before = IS_LETTER.test([...term][0]) ? `(?<!${LETTER})` : "";
    const after = IS_LETTER.test([...term].at(-1)) ? `(?!${LETTER})` : "";
    return { part: new RegExp(body, "v"), whole: new RegExp(before + body + after, "v") };
  });
}

// Those of `positions` that hold every pattern. What all ids have in common, such as a file's name, finds none of them.
function holding(patterns, positions, ids, texts) {
  return patterns.reduce((left, pattern) => {
    const tellsIds = ids.length === 1 || !ids.every((id) => pattern.test(id));
    return left.filter((at) => (tellsIds && pattern.test(ids[at])) || pattern.test(texts[at]));
  }, positions);
}
