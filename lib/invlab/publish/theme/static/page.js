// What a page needs beyond its theme. It also runs in a chapter that stands alone.

async function typeset() {
  await window.MathJax?.startup?.promise;
  await document.fonts.ready;
  await new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)));
}

// Unfolds what hides `target`, and scrolls to it once the formulas above it have their heights.
async function arriveAt(target, block = "start") {
  for (let box = target; box; box = box.parentElement) {
    if (box.matches("details")) box.open = true;
    if (box.matches(".toggle-hidden")) box.querySelector(".admonition-title").click();
  }
  await laidOut;
  const go = () => target.scrollIntoView({ block, behavior: "instant" });
  go();
  // Sliders and folds grow later still. Follow them, until the reader takes over.
  const follower = new ResizeObserver(go);
  follower.observe(document.querySelector("main"));
  for (const event of ["wheel", "pointerdown", "keydown", "hashchange"]) {
    addEventListener(event, () => follower.disconnect(), { once: true });
  }
  setTimeout(() => follower.disconnect(), 3000);
}

function arrive() {
  const target = document.querySelector(":target");
  if (target) arriveAt(target);
}

// A box whose content is too wide says that it scrolls. A formula first shrinks, by up to a fifth.
function cue(boxes) {
  const measured = boxes.filter(box => box.clientWidth).map(box => {
    const formula = box.matches("mjx-container") && box.firstElementChild;
    if (!formula) return [box, null, box.scrollWidth > box.clientWidth + 1];
    const natural = formula.getBoundingClientRect().width / (box.dataset.scale ?? 1);
    const scale = Math.min(1, (box.clientWidth + 2) / natural);
    const shrinks = box.hasAttribute("display") && scale < 1 && scale > 0.82;
    return [box, shrinks ? Math.floor(scale * 98) / 100 : 1, scale < 1 && !shrinks];
  });
  for (const [box, scale, scrolls] of measured) {
    if (scale && scale !== Number(box.dataset.scale ?? 1)) {
      box.dataset.scale = scale;
      box.firstElementChild.style.fontSize = `${100 * scale}%`;
    }
    box.classList.toggle("invlab-scrolls", scrolls);
    if (scrolls) box.tabIndex = 0;
  }
}

function watchWidths() {
  const boxes = `mjx-container, pre, .invlab-table, .invlab-figure, table.docutils,
    .pst-scrollable-table-container`;
  // In the next frame, because the cue changes the heights that are being watched.
  const watcher = new ResizeObserver(all => requestAnimationFrame(() => cue(all.map(e => e.target))));
  const all = [...document.querySelectorAll(`main :is(${boxes})`)];
  cue(all);
  all.forEach(box => watcher.observe(box));
  document.addEventListener("scroll", ({ target: box }) => {
    box.classList?.toggle("invlab-end", box.scrollLeft + box.clientWidth > box.scrollWidth - 2);
  }, true);
}

function save(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
}

// A table that came with no file, such as one written in Markdown, is saved as it reads.
function offerTables() {
  const cell = ({ innerText }) => {
    const text = innerText.trim().replace(/\s+/g, " ");
    const formula = /^[=+\-@]/.test(text) && isNaN(text); // To a spreadsheet.
    return `"${formula ? "'" : ""}${text.replaceAll('"', '""')}"`;
  };
  const page = location.pathname.split("/").at(-1).replace(".html", "");
  const tables = [...document.querySelectorAll("main table")];
  tables.filter(table => !table.closest("figure")?.querySelector(".invlab-file")).forEach((table, n) => {
    const button = document.createElement("button");
    Object.assign(button, { className: "invlab-file", textContent: "CSV", title: "Download this table" });
    const rows = () => [...table.rows].map(row => `${[...row.cells].map(cell)}\n`);
    button.onclick = () => save(`${page}-table-${n + 1}.csv`, rows().join(""));
    (table.closest(".invlab-table, .pst-scrollable-table-container") ?? table).after(button);
  });
}

document.addEventListener("click", event => {
  const link = event.target.closest("a");
  link?.closest("dialog")?.close(); // The drawer of contents, on a phone.
  // From file://, a browser would show these files. Each has a script beside it, which saves it.
  if (link?.protocol === "file:" && /\.(ipynb|svg|csv)$/.test(link.download)) {
    event.preventDefault();
    const script = Object.assign(document.createElement("script"), { src: `${link.href}.js` });
    script.dataset.name = link.download;
    document.head.append(script);
  }
  const figure = event.target.closest(".invlab-figure");
  figure?.classList.toggle("invlab-enlarged");
  if (figure) cue([figure]);
});

const laidOut = new Promise(done => addEventListener("load", done)).then(typeset).then(() => {
  offerTables();
  watchWidths();
  document.documentElement.dataset.laidOut = "";
});
addEventListener("load", arrive);
addEventListener("hashchange", arrive);
