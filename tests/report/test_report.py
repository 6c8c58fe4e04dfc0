import base64
import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from PIL import Image

from invlab import report
from invlab.publish import exhibits
from invlab.publish.kernel import BuildError
from invlab.report import display, images

MARKUP = '<b id="x">a & $b$</b>'


@pytest.fixture
def outputs(monkeypatch):
    found = []
    monkeypatch.setattr(
        display, "display", lambda data, raw, metadata: found.append((data, metadata))
    )
    return found


@pytest.fixture
def files():
    return {}


@pytest.fixture
def shown(outputs, files):
    """Gives each thing displayed, as a page's parsed HTML and its record."""

    def publish():
        records = [
            (meta["invlab"], data["text/html"]) for data, meta in outputs if "invlab" in meta
        ]
        pages = exhibits.linked(
            "one", records, lambda name, text: files.update({name: text}) or name
        )
        return [
            (BeautifulSoup(html, "html.parser"), r)
            for html, (r, _) in zip(pages, records, strict=True)
        ]

    return publish


def claim(text="text", **outcome):
    report.claim("a/b-1.2", statement=text, printed=text, measured=text, criterion=text, **outcome)


@pytest.mark.parametrize(
    ("outcome", "verdict"),
    [
        ({"holds": True}, "confirmed"),
        ({"holds": True, "repair_holds": True}, "confirmed"),
        ({"holds": False, "repair_holds": True}, "corrected"),
        ({"holds": False}, "not-reproduced"),
        ({"holds": True, "stand_in": True}, "stand-in"),
        ({"holds": False, "stand_in": True}, "stand-in"),
    ],
)
def test_the_verdict_follows_from_the_outcome(shown, outcome, verdict):
    claim(**outcome)
    ((html, record),) = shown()
    assert record["claim"]["verdict"] == verdict
    assert html.select_one("#claim-a-b-1-2 .invlab-verdict").text == verdict


def test_users_text_stays_text(shown):
    report.note(MARKUP)
    report.table(pd.DataFrame({MARKUP: [MARKUP]}, index=[MARKUP]), MARKUP, budget=MARKUP)
    report.figure(plt.figure(figsize=(1, 1)), MARKUP, alt=MARKUP)
    claim(MARKUP, holds=True)
    assert [html.text.count(MARKUP) for html, _ in shown()] == [1, 5, 1, 4]
    assert shown()[2][0].img["alt"] == MARKUP
    for html, _ in shown():
        assert not html.select("b")
        assert "mathjax_ignore" in html.div["class"]


def test_a_table_rounds_numbers_and_keeps_long_text_whole(shown):
    long = "word " * 40 + "end"
    frame = pd.DataFrame({"error": [0.1264, None], "note": [long, "short"]})
    report.table(frame, "Caption.", digits=2, headline=True)
    ((html, record),) = shown()
    assert [cell.text for cell in html.select("td")] == ["0.13", long, "–", "short"]
    assert record["headline"]


def test_a_tables_file_has_its_labels_and_more_digits_and_no_formula(shown, files):
    columns = pd.MultiIndex.from_tuples([("error", "mean"), ("=sum()", "")])
    report.table(pd.DataFrame([[-1 / 3, "@me, τ"]], index=["+1"], columns=columns), "Caption.")
    ((html, _),) = shown()
    assert html.figcaption.a["download"] == "one-table-1.csv"
    assert files == {"table-1.csv": ",error / mean,'=sum()\n'+1,-0.333333,\"'@me, τ\"\n"}


def test_a_download_has_its_own_name(shown, files):
    report.download(pd.DataFrame({"seed": [0, 1], "lr": [1e-7 / 3, None]}), "rows", MARKUP)
    ((html, _),) = shown()
    assert html.text == f"{MARKUP} (2 rows). one-rows.csv"
    assert files == {"rows.csv": "seed,lr\n0,3.33333e-08\n1,\n"}
    with pytest.raises(ValueError, match="Name a download"):
        report.download(pd.DataFrame(), "../rows", "")
    report.download(pd.DataFrame(), "Rows", "")
    with pytest.raises(BuildError, match="two downloads named Rows"):
        shown()


def test_a_figure_is_an_image_output_in_a_notebook_and_a_vector_on_a_page(outputs, shown, files):
    fig, ax = plt.subplots(figsize=(5, 2))
    ax.set_title("Small", size=8)
    report.figure(fig, "Caption.", alt="Nothing")
    (image, metadata), (caption, _) = outputs
    assert Image.open(io.BytesIO(base64.b64decode(image["image/png"]))).size == (960, 384)
    assert metadata["image/png"] == {"width": 480, "alt": "Nothing"}
    assert caption["text/plain"] == "Caption."
    ((html, _),) = shown()
    assert html.img["src"] == html.figcaption.a["href"] == "figure-1.svg"
    assert html.img["style"] == "min-width:374px"  # Where 8 points are 8.3 pixels.
    assert "<image" not in files["figure-1.svg"]


@pytest.mark.parametrize("plot", [plt.scatter, lambda x, y: plt.plot(x, y, ".")])
def test_many_points_make_a_small_file_and_the_same_one_each_time(plot):
    def svg():
        plot(*np.random.default_rng(0).normal(size=(2, 20_000)))
        return images.draw(plt.gcf())[1]

    assert len(first := svg()) < 300_000  # As vectors, they take 2 MB.
    assert first == svg()


def test_printed_values_are_found_by_name():
    table = report.printed("unit-tests-table-1").set_index("method")
    assert table.loc["and-mask", "mean"] == 0.01
    with pytest.raises(ValueError, match=r"Choose from: .*unit-tests-table-1"):
        report.printed("table-9")
