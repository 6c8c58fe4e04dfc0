"""The built book in a browser, opened from file:// as a reader would."""

import json
import re
from contextlib import contextmanager
from pathlib import Path

import pytest
import tiny_book
from playwright.sync_api import expect
from tiny_book import PAGES, SOURCES

from invlab.publish.single import run_chapter

SLIDERS = sorted(f.stem for f in SOURCES if f.suffix == ".py" and b"explore(" in f.read_bytes())
FAULTS = Path(__file__).with_name("faults.js").read_text(encoding="utf-8")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def tab(browser):
    with browser.new_context() as context:
        context.set_default_timeout(120_000)
        yield context.new_page()


@pytest.fixture
def visit(tab, request):
    """Open a page; fail if it asks for anything but a file, misses one, or throws."""

    @contextmanager
    def visit(address, width=1280):
        if not address.startswith("file:"):
            address = f"{request.getfixturevalue('built').as_uri()}/html/{address}"
        problems = []
        listeners = {
            "request": lambda r: re.match("http|ws", r.url) and problems.append(f"asks {r.url}"),
            "requestfailed": lambda r: problems.append(f"misses {r.url}"),
            "pageerror": lambda error: problems.append(f"throws {error}"),
        }
        tab.goto("about:blank")
        tab.set_viewport_size({"width": width, "height": 800})
        for event, listener in listeners.items():
            tab.on(event, listener)
        try:
            tab.goto(address)
            yield settled(tab)
        finally:
            for event, listener in listeners.items():
                tab.remove_listener(event, listener)
        assert not problems, "\n".join(f"{address} {problem}" for problem in problems)

    return visit


def settled(page):
    page.wait_for_selector("html[data-laid-out]", state="attached")
    return page


def assert_no_faults(page, name):
    """On a phone in dark mode, and on a desktop in light mode."""
    faults = []
    for width, theme in ((390, "dark"), (1280, "light")):
        page.set_viewport_size({"width": width, "height": 800})
        page.evaluate(
            "theme => document.documentElement.dataset.theme = "
            "document.documentElement.style.colorScheme = theme",
            theme,
        )
        faults += [f"{name} at {width} px: {fault}" for fault in page.evaluate(FAULTS)]
    assert not faults, "\n".join(faults)


def saved(page, link):
    with page.expect_download() as download:
        link.click()
    return download.value.suggested_filename, download.value.path().read_text("utf-8")


@pytest.mark.parametrize("name", [*PAGES, "search", "_modules/invlab/functional"])
def test_a_page_is_whole_and_readable_offline_at_both_widths(visit, name):
    with visit(f"{name}.html?q=environment", width=390) as page:
        assert page.evaluate("document.characterSet") == "UTF-8"
        assert_no_faults(page, name)


def test_the_check_of_a_page_sees_what_is_cut_off(visit):
    wide = "<div style='overflow:{}'><div style='width:2000px'>wide</div></div>"
    with visit("book/bibliography.html") as page:
        html = "".join(map(wide.format, ("auto", "hidden")))
        page.locator("article").evaluate("(e, html) => e.innerHTML = html", html)
        kinds = {fault.partition(":")[0] for fault in page.evaluate(FAULTS)}
    assert kinds == {"scrolls with no cue", "cut off", "runs over the edge"}


def test_the_front_page_leads_to_the_scorecard_and_on_to_a_check(visit, built):
    assert "url=book/index.html" in (built / "html/index.html").read_text()
    with visit("book/index.html") as page:
        page.locator(".bd-sidebar-primary").get_by_role("link", name="Scorecard").click()
        page.wait_for_url("**/scorecard.html")
        settled(page).locator(".invlab-rows a[href*='identifiability.html#']").last.click()
        page.wait_for_url("**/identifiability.html#*")
        expect(settled(page).locator(".invlab-claim:target > p")).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize(
    ("query", "pages"),
    [
        ("Proposition 2", ["sign-consistency", "necessity"]),
        ("table 4", ["house-prices"]),
        ("test_table", ["parameters", "your-data"]),
        ("camels cows", ["cows-and-camels"]),
    ],
)
def test_search_finds_phrases_and_names_with_their_context(visit, query, pages):
    with visit("search.html") as page:
        page.locator("main input[type=search]").fill(query)
        links = page.locator("#search-results h2 a").evaluate_all("all => all.map(a => a.pathname)")
        first = [Path(link).stem for link in links[:6]]
        assert set(pages) <= set(first), f"{query!r} finds {first} first"
        marks = page.locator("#search-results mark").all_text_contents()
        assert all(query[-1] in mark for mark in marks if query[-1].isdigit())
        assert max(map(len, page.locator("#search-results li").all_text_contents())) > 100


def test_a_result_opens_its_page_at_the_match_in_a_folded_proof(visit):
    with visit("notebooks/mask-probabilities.html") as page:
        proofs = page.locator(".toggle-hidden p:not(.admonition-title)").all_text_contents()
    words = max(re.findall(r"(?<= )(?:[a-z]+ ){4,9}", "\n".join(proofs)), key=len).strip()
    with visit(f"search.html?q={words}", width=390) as page:
        page.locator("#search-results li a[href*='mask-probabilities']").first.click()
        page.wait_for_url("**/mask-probabilities.html?*")
        expect(settled(page).locator(".dropdown:not(.toggle-hidden) mark")).to_have_text(words)
        expect(page.locator("mark")).to_be_in_viewport()


def test_on_a_phone_the_menu_opens_and_the_contents_close_on_a_choice(visit):
    with visit("book/running.html", width=390) as page:
        page.locator("button.secondary-toggle:visible").click()
        page.locator("dialog a[href='#this-build']").click()
        expect(page.locator("dialog[open]")).to_have_count(0)
        expect(page.locator("#this-build > h2")).to_be_in_viewport()
        link = page.locator(".bd-links a[href='scorecard.html']")
        expect(link).not_to_be_in_viewport()
        page.locator("button.primary-toggle:visible").click()
        expect(link).to_be_in_viewport()


def test_a_notebook_a_figure_and_a_table_are_saved(visit):
    with visit("notebooks/spurious-correlations.html") as page:
        name, text = saved(page, page.get_by_role("link", name="Download it as a notebook"))
        assert (name, json.loads(text)["nbformat"]) == ("spurious-correlations.ipynb", 4)
        name, text = saved(page, page.locator("a[download$='.svg']:visible").first)
        assert (name, text[-7:]) == ("spurious-correlations-figure-1.svg", "</svg>\n")
    with visit("book/scorecard.html") as page:
        name, text = saved(page, page.locator("button.invlab-file").first)
        assert (name, text[:10]) == ("scorecard-table-1.csv", '"Verdict",')


@pytest.mark.parametrize("name", SLIDERS)
def test_the_sliders_have_names_and_work_without_a_server(visit, name):
    with visit(f"notebooks/{name}.html") as page:
        for card in page.locator(".invlab-sliders").all():
            readout = card.locator(".bk-Div .bk-clearfix").last
            expect(readout).to_contain_text(re.compile(r"\d"))
            expect(card.locator(".noUi-handle[aria-label]")).to_have_count(2)
            for handle in card.locator(".noUi-handle").all():
                before = readout.inner_text()
                handle.press("ArrowRight")
                expect(readout).not_to_have_text(before)
        assert page.locator(".invlab-sliders").count()


def test_a_standalone_page_is_readable_offline_and_carries_its_files(visit, tmp_path):
    sources = tiny_book.create(tmp_path / "sources")
    wide = "report.say('$' + 'x^T + ' * 99 + 'y$ and\\n\\n$$' + 'x^T + ' * 99 + 'y$$')"
    tiny_book.write_chapter(sources, "one", tiny_book.REPORTING, wide)
    file = run_chapter("one", out=tmp_path / "out", sources=sources)
    with visit(file.as_uri()) as page:
        assert_no_faults(page, "invlab run")
        expect(page.locator("mjx-container.invlab-scrolls")).to_have_count(2)
        name, text = saved(page, page.get_by_role("link", name="rows.csv"))
        assert (name, text.splitlines()[-1]) == ("one-rows.csv", "2,,0.333333")
