import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

from invlab.search import summary, to_latex, to_markdown

ODD = r"my_method & 50% | <b>$x$</b> \input{f}"


@pytest.fixture
def table():
    rows = pd.DataFrame(
        [
            ("p", "erm", 2, 0, 0.1),
            ("p", "erm", 2, 1, 0.3),
            ("p", "erm", 10, 0, 0.5),
            ("p", "erm", 10, 1, 0.5),
            ("p", ODD, 2, 0, np.nan),
        ],
        columns=["problem", "method", "n_envs", "seed", "test_error"],
    )
    failed = rows["test_error"].isna()
    return summary(rows.assign(trial=0, failed=failed, selected=~failed, selection="test"))


def test_markdown_as_a_parser_reads_it(table):
    tokens = MarkdownIt().enable("table").parse(to_markdown(table, digits=2))
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inline for child in children} == {"text"}
    *cells, caption = ("".join(child.content for child in children) for children in inline)
    assert cells == [
        *("Method", "p, n_envs = 2", "p, n_envs = 10"),
        *("ERM", "0.20 ± 0.10", "0.50 ± 0.00"),
        *(ODD, "no result", "n/a"),
    ]
    assert "over 2 seeds" in caption
    assert "TEST error" in caption


def test_latex_keeps_names_as_text(table):
    lines = to_latex(table).splitlines()
    assert r"ERM & 0.200 $\pm$ 0.100 & 0.500 $\pm$ 0.000 \\" in lines
    assert lines[-4].startswith(r"my\_method \& 50\% \textbar{} \textless{}b\textgreater{}\$x\$")
    assert r"\textbackslash{}input\{f\} & no result & n/a" in lines[-4]
    assert to_latex(table).isascii()


def test_latex_spells_out_greek_letters(table):
    named = table.replace({"method": {"erm": "IRM, λ ≥ 10"}})
    assert r"IRM, $\lambda$ $\geq$ 10 & " in to_latex(named)


def test_an_unknown_measure_is_named(table):
    with pytest.raises(ValueError, match="Choose from: test_error"):
        to_latex(table, "accuracy")
