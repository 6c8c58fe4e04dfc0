// The search page, and the mark on the page that a result opens. search.py writes the index.
const asked = new URLSearchParams(location.search);

// The words in this order, whatever stands between them. The last may go on, unless it is a number.
function phrase(query) {
  const words = query.match(/[\p{L}\p{N}]+(?:\.\d+)*/gu) ?? [];
  const stems = words.map(w => w.replaceAll(".", "\\.").replace(/(?<=\p{L}{3})s$/iu, "s?"));
  const end = /\d$/.test(words.at(-1)) ? "(?!\\d)" : "\\p{L}*";
  const source = `(?<![\\p{L}\\p{N}])${stems.join("[^\\p{L}\\p{N}]{1,3}")}${end}`;
  return words.length ? new RegExp(source, "iu") : null;
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// A page's blocks that match all the patterns, with the weightiest first.
function matches(blocks, patterns) {
  const weights = { h1: 1000, h2: 100, h3: 100, h4: 100, pre: 0.5 };
  const found = [];
  let section = "";
  for (const [at, tag, text] of blocks) {
    if (/h[2-6]/.test(tag)) section = text;
    if (!patterns.every(pattern => pattern.test(text))) continue;
    const match = patterns[0].exec(text);
    // A row or an entry that starts with the words is usually their definition.
    const defines = ["tr", "dt"].includes(tag) && /^(class )?$/.test(text.slice(0, match.index));
    found.push({ at, section, text, match, weight: defines ? 30 : weights[tag] ?? 1 });
  }
  return found.sort((a, b) => b.weight - a.weight);
}

function result(address, title, found) {
  const to = ({ at, match }) => `${address}?${new URLSearchParams({ q: match[0], at })}`;
  const items = found.map(one => {
    const [start, end] = [one.match.index, one.match.index + one.match[0].length];
    const before = one.text.slice(0, start).replace(/^.+ (?=.{70})/, "… ");
    const after = one.text.slice(end).replace(/(?<=.{110}) .+$/, " …");
    const place = one.section && one.section !== one.text ? `${one.section} › ` : "";
    const mark = element("mark", {}, one.match[0]);
    const link = element("a", { href: to(one) }, element("small", {}, place), before, mark, after);
    return element("li", {}, link);
  });
  const heading = element("h2", {}, element("a", { href: to(found[0]) }, title));
  const more = element("summary", {}, `${items.length - 3} more on this page`);
  const rest = items[3] ? element("details", {}, more, element("ul", {}, ...items.slice(3))) : "";
  return element("section", {}, heading, element("ul", {}, ...items.slice(0, 3)), rest);
}

function showResults(index) {
  const input = document.querySelector("main input[type=search]");
  const search = patterns => Object.entries(index)
    .map(([address, blocks]) => [address, blocks[0]?.[2], matches(blocks, patterns)])
    .filter(([, , found]) => found.length);
  const score = ([, , found]) => found[0].weight + Math.log(found.length);
  const show = () => {
    const whole = phrase(input.value);
    let [pages, how] = [whole ? search([whole]) : [], "this phrase"];
    if (whole && !pages.length) {
      pages = search(input.value.split(/\s+/).map(phrase).filter(Boolean));
      how = "all these words in one paragraph";
    }
    const count = pages.length === 1 ? "1 page has" : `${pages.length} pages have`;
    document.querySelector("#search-count").textContent = whole ? `${count} ${how}.` : "";
    const results = pages.sort((a, b) => score(b) - score(a)).map(page => result(...page));
    document.querySelector("#search-results").replaceChildren(...results);
  };
  input.value = asked.get("q") ?? "";
  input.focus();
  input.addEventListener("input", () => {
    history.replaceState(null, "", `?${new URLSearchParams({ q: input.value })}`);
    show();
  });
  show();
}

// Marks the words in a block, across its tags, and returns the first mark.
function mark(block, pattern) {
  const walker = document.createTreeWalker(block, NodeFilter.SHOW_TEXT);
  const texts = [];
  while (walker.nextNode()) {
    if (!walker.currentNode.parentElement.closest(".math")) texts.push(walker.currentNode);
  }
  const match = pattern?.exec(texts.map(text => text.data).join(""));
  if (!match) block.classList.add("invlab-found"); // The words are in a formula.
  let start = match?.index;
  for (const text of match ? texts : []) {
    const [from, to] = [Math.max(start, 0), Math.min(start + match[0].length, text.length)];
    start -= text.length;
    if (from >= to) continue;
    const range = new Range();
    range.setStart(text, from);
    range.setEnd(text, to);
    range.surroundContents(element("mark", { className: "invlab-found" }));
  }
  return block.querySelector("mark") ?? block;
}

addEventListener("load", () => {
  const block = document.querySelector(`[data-at="${parseInt(asked.get("at"))}"]`);
  if (block && !location.hash) arriveAt(mark(block, phrase(asked.get("q") ?? "")), "center");
});
