// Everything on a page that a reader would take for a fault, with all its folds open.
async () => {
  const all = selector => [...document.querySelectorAll(`main :is(${selector})`)];
  document.head.insertAdjacentHTML("beforeend", "<style>* { transition: none !important }</style>");
  all("details").forEach(fold => fold.open = true);
  all(".toggle-hidden > .admonition-title").forEach(title => title.click());
  for (let frame = 0; frame < 5; frame++) await new Promise(requestAnimationFrame);

  const faults = [];
  const add = (kind, found) => found.forEach(e => {
    const text = e.textContent.replace(/\s+/g, " ").slice(0, 90) || e.alt;
    faults.push(`${kind}: <${e.localName} class="${e.getAttribute("class")}"> ` +
      `in #${e.closest("section[id]:not(#proof-content)")?.id}: ${text}`);
  });
  add("not typeset", all(".math").filter(e => !e.querySelector("mjx-container")));
  add("bad TeX", all("[data-mjx-error], mjx-merror, mtext[mathcolor=red]"));
  add("broken image, or no alt text", all("img").filter(e => !e.naturalWidth || !e.alt));
  add("raw notation", all(".invlab-claim :is(p, dd)").filter(e =>
    /(^|[^\p{L}\d_])\p{L}_\S|\^|\\[a-z]|\$\S+\$|[<>]=/u.test(e.textContent)));
  add("title repeats its kind", all(".proof > .admonition-title").filter(e =>
    /^(\w+)[\s\d.]*\(\1\b/.test(e.textContent.trim())));

  if (document.documentElement.scrollWidth > innerWidth + 1) faults.push("the page scrolls sideways");
  const text = document.querySelector("article, .body, .bd-search-container");
  const limit = innerWidth < 540 ? innerWidth : text.getBoundingClientRect().right;
  const visit = (e, scroller) => {
    const style = getComputedStyle(e), box = e.getBoundingClientRect();
    if (style.display === "none" || e.matches(".invlab-sliders, .copybtn, .headerlink")) return;
    const tooWide = e.scrollWidth > e.clientWidth + 3;
    if (!scroller && box.right > limit + 3) return add("runs over the edge", [e]);
    if (tooWide && /hidden|clip/.test(style.overflowX)) add("cut off", [e]);
    if (tooWide && /auto|scroll/.test(style.overflowX)) {
      if (!/scroll/i.test(getComputedStyle(e, "::before").content)) add("scrolls with no cue", [e]);
      scroller = true;
    }
    if (e.matches(".math, mjx-container") && style.overflowY !== "visible") {
      // A glyph such as the transpose stands a little above its box.
      const tops = [...e.querySelectorAll("mjx-script")].map(s => s.getBoundingClientRect().top);
      if (Math.min(...tops) < box.top + 1) add("loses the top of a formula", [e]);
    }
    if (!e.matches("pre, mjx-math, svg, mjx-assistive-mml")) for (const child of e.children) {
      if (!child.matches("mjx-assistive-mml")) visit(child, scroller);
    }
  };
  for (const child of text.children) visit(child, false);

  const rgba = colour => colour.match(/[\d.]+/g).map(Number);
  const luminance = colour => [0.2126, 0.7152, 0.0722].reduce(
    (sum, weight, i) => sum + weight * ((rgba(colour)[i] / 255 + 0.055) / 1.055) ** 2.4, 0.05);
  const behind = e => {
    const colour = getComputedStyle(e).backgroundColor;
    return (rgba(colour)[3] ?? 1) > 0.5 ? colour : e.parentElement ? behind(e.parentElement) : "255 255 255";
  };
  add("low contrast", all("p, td, th, dd, dt, figcaption, .invlab-verdict, .invlab-budget").filter(e => {
    const ratio = luminance(getComputedStyle(e).color) / luminance(behind(e));
    return Math.max(ratio, 1 / ratio) < 4.5;
  }));

  const prose = text.cloneNode(true);
  prose.querySelectorAll("pre, code, script, style, .math, .invlab, #search-results").forEach(e => e.remove());
  const raw = prose.textContent.matchAll(/(\$[^$\s][^$]*\$|\\[a-z]{2,}|```|\{cite|\{prf).{0,40}/g);
  return [...faults, ...[...raw].map(match => `raw markup: ${match[0]}`)];
}
