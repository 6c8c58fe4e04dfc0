# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # ZIN on your own table

# %% [markdown] tags=["book-only"]
# Does your model lean on a column whose link to the target changes with time, place or some other
# circumstance? One command looks for such columns in a table of yours, and writes a report that you can
# send on. You name the `target` to predict, and one or more auxiliary columns, $z$, that describe the
# circumstances of each row.
#
# ```console
# invlab run your-data -p table sales.csv -p target price -p aux year
# ```
#
# [Reading tables](../book/tables.md) lists the accepted files. Below is the report on this run's table: by
# default the built-in King County house sales, with the year built as $z$. The book then shows
# [the library calls that make it](#the-report-in-four-calls), on an example with a known answer, and explains each step.

# %% tags=["parameters"]
# fmt: off
table: str = ""  # CSV, TSV, Excel or Parquet file; empty for the built-in house prices {path: true}
target: str = ""  # The column to predict; price for the built-in table
aux: list[str] = []  # The columns of z, such as a time or a place; yr_built for the built-in table
test_table: str = ""  # A second file with the same columns, used only for testing, such as a later year {path: true}
leave_out: list[str] = []  # Columns not to use, such as those unknown at the time of prediction
text: list[str] = []  # Columns to read as categories although they hold numbers or dates
task: str = "auto"  # With auto, text or two values are classes, and other numbers are quantities {choices: [auto, classification, regression]}
hidden: int = 0  # Hidden units of the predictor; 0 for a linear model {min: 0, max: 256}
max_rows: int = 25000  # Rows to use; a larger table is sampled {min: 100, max: 1000000}
seed: int = 0  # Seed of the split and the fits {min: 0, max: 1000000}
encoding: str = "utf-8"  # Encoding to try first for a text file, such as cp932
sheet: str = ""  # Sheet of a workbook, if several hold a table
header_line: int = 0  # Line of the column names; 0 to find it {min: 0, max: 1000000}
decimal: str = ""  # Decimal mark, a point or a comma, if the file leaves it unclear
date_order: str = ""  # dmy, mdy or ymd, if the file leaves it unclear
# fmt: on

# %% tags=["hide-input"]
import re
from html import escape

import numpy as np
import pandas as pd

from invlab import read_table, report
from invlab.diagnosis import diagnose, figures, prepare
from invlab.diagnosis.comparison import LIKELY, SURE
from invlab.problems.houses import king_county
from invlab.report.display import show

report.setup()
aux = report.as_list(aux)
leave_out = report.as_list(leave_out)
text = report.as_list(text)


def read(path):
    settled = {
        "header_line": header_line,
        "decimal": decimal,
        "date_order": date_order,
    }
    return read_table(
        path, encoding=encoding, sheet=sheet, text=text + leave_out, **settled
    )


if table:
    rows, source = read(table), re.split(r"[/\\]", table)[-1]
else:
    rows, source = king_county(), "the built-in King County house sales"
    target, aux = target or "price", aux or ["yr_built"]
test_rows = read(test_table) if test_table else None
data = prepare(
    rows,
    target,
    aux,
    test_table=test_rows,
    leave_out=leave_out,
    text=text,
    task=task,
    max_rows=max_rows,
    seed=seed,
)

# %% tags=["hide-input"]
result = diagnose(data, hidden=hidden, seed=seed)


# %% tags=["remove-input"]
def listed(names):
    return ", ".join(f"‘{name}’" for name in names)


def lead(label, words):
    """A paragraph that opens in bold. Both parts are plain text."""
    return f'<p style="margin:.5em 0"><b>{escape(label)}</b> {escape(words)}</p>'


def figure(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def shown(result, error):
    return figure(error) if result.data.task == "regression" else f"{error:.1%}"


def place(change, value):
    """A date or a number, with the precision that the range of z calls for."""
    width = change.rows.place.max() - change.rows.place.min()
    if isinstance(value, pd.Timestamp):
        return f"{value:%Y-%m-%d}" if width.days > 30 else f"{value:%Y-%m-%d %H:%M}"
    return f"{np.round(value, max(0, 2 - int(np.log10(width) // 1))):.12g}"


def where(change):
    if change is None:
        return "changes, but at no one place that can be named"
    inside = change.rows.place[change.rows.inside]
    if inside.dtype == "category":
        names = inside.astype(object).value_counts().index
        more = f" or {len(names) - 3} others" if len(names) > 4 else ""
        return f"differs where {change.axis} is {listed(names[: 3 if more else 4])}{more}"
    start = place(change, change.start)
    if not change.span:
        end = place(change, inside.max())
        return f"differs where {change.axis} is {start}" + f" to {end}" * (
            end != start
        )
    at = start if inside.dtype.kind == "M" else f"{change.axis} = {start}"
    return f"changed around {at}" if change.abrupt else f"changed most around {at}"


def subject(result, finding):
    return f"‘{result.data.target}’" + f" being ‘{finding.label}’" * bool(
        finding.label
    )


def difference(result, finding):
    """The plainest difference between the two sides of a change."""
    if finding.change is None:
        return ""
    rows, target = finding.change.rows, subject(result, finding)
    pairs = [
        rows.loc[rows.inside == side, ["value", "target"]] for side in (False, True)
    ]
    links = np.nan_to_num([pair.corr().iloc[0, 1] for pair in pairs])
    means, spreads = np.array([pair.value.agg(["mean", "std"]) for pair in pairs]).T
    slopes = links * [pair.target.std() for pair in pairs] / (spreads + 1e-300)
    sizes = {
        "link": 2 * np.ptp(np.arctanh(0.999 * links)),
        "mean": np.ptp(means) / rows.value.std(),
        "spread": np.ptp(spreads) / rows.value.std() * (not finding.feature),
    }
    name, (old, new) = {
        "effect": (f"effect on {target}", map(figure, slopes)),
        "link": (f"correlation with {target}", map("{:+.2f}".format, links)),
        "mean": ("mean", map(figure, means)),
        "spread": ("spread", map(figure, spreads)),
    }["effect" if finding.effect else max(sizes, key=sizes.get)]
    its = f"for {finding.feature}, the" if finding.feature else "its"
    if finding.change.span:
        return f": {its} {name} went from {old} to {new}"
    return f": {its} {name} is {new} there and {old} elsewhere"


def sure(finding):
    level = int(finding.certainty > LIKELY) + int(finding.certainty > SURE)
    return [
        "It could be chance",
        "Probably not chance",
        "Almost certainly not chance",
    ][level]


def cost(result, names):
    """What a model loses without some columns: in words, and as a share of its error."""
    data = result.data
    tests = [data.held_out, data.test] if data.test else [data.held_out]
    before, after = (result.errors(n, data.train, *tests) for n in ([], names))
    moves = [
        f"stays at {old}" if old == new else f"goes from {old} to {new}"
        for old, new in (
            [shown(result, e) for e in pair]
            for pair in zip(before, after, strict=True)
        )
    ]
    measure = "typical error" if data.task == "regression" else "error rate"
    tested = f" On the test table it {moves[-1]}." * bool(data.test)
    rise = (after[0] + 1e-12) / (before[0] + 1e-12) - 1
    return f"on rows like these, the {measure} {moves[0]}.{tested}", rise


def first_screen(result):
    findings, data = result.findings, result.data
    names, z = [f.name for f in findings], listed(column.name for column in data.aux)
    total, target = len(data.features), f"‘{data.target}’"
    parts = []
    if result.leak.found:
        parts += [
            lead(
                f"{z} appears to leak the target.",
                f"It predicts {target} as if it were made from it, which can hide or fake a shift.",
            ),
            lead(
                "Next:",
                "run again with an aux column that is known before the target.",
            ),
        ]
    if findings:
        verb = "has" if len(names) == 1 else "have"
        parts += [
            lead(
                f"{len(names)} of {total} columns {verb} an unstable link to {target}.",
                "",
            )
        ]
    elif not result.leak.found:
        few = " With so few rows, only a large change would show." * (
            len(data.rows.y) < 1000
        )
        parts += [
            lead(
                "No unstable column was found.",
                f"Along {z}, no column's link to {target} changes by enough to mislead a model.{few}",
            ),
            lead(
                "Next:",
                "keep the columns, and try other aux columns: a link that is steady here may break elsewhere.",
            ),
        ]
    for finding in findings[:3]:
        what = difference(result, finding) if len(findings) == 1 else ""
        words = f"{where(finding.change)}{what}. {sure(finding)}."
        name = str(finding.name)
        name = name if len(name) <= 80 else f"{name[:35]} … {name[-35:]}"
        parts += [lead(f"‘{name}’", words)]
    if findings[3:]:
        parts += [lead("", f"And {len(findings) - 3} more, below.")]
    if findings:
        words, rise = cost(result, names)
        them = "it" if len(names) == 1 else "them"
        parts += [
            lead(f"Cost of dropping {them}:", words),
            lead("Next:", advice(result, them, rise)),
        ]
    if result.leak.moves and not result.leak.found:
        parts += [
            lead(
                "Also:",
                f"{target} itself moves with {z}, as with a trend, a season or a local effect. "
                f"Allowing for that removes {result.leak.beside:.0%} of the squared error.",
            )
        ]
    show(f'<div style="line-height:1.45">{"".join(parts)}</div>')


def advice(result, them, rise):
    if not rise > 0.02:
        return f"drop {them}: that costs next to nothing, and removes the risk."
    change = result.findings[0].change
    ask = f"ask what changed in how {'it is' if them == 'it' else 'they are'} made or recorded."
    refit = (
        "train on the rows since the change"
        if change and change.span
        else "model those rows apart"
    )
    if all(finding.effect for finding in result.findings):
        return f"{ask} The model needs {them}, so rather than drop {them}, {refit}."
    if any(finding.effect for finding in result.findings):
        them = "those that ZIN gave up (see below)"
    return f"{ask} If it could change again, drop {them}; if not, {refit}."


def risk(result, finding):
    """What the change did to a model that was trained before it, with the column and without."""
    change, rows = finding.change, result.data.rows
    inside = change.rows.inside
    before, after = (
        rows.take(inside.index[inside == side].to_numpy()) for side in (False, True)
    )
    if len(set(before.y)) < 2:
        return ""
    (kept,), (dropped,) = (
        result.errors(n, before, after) for n in ([], [finding.name])
    )
    trained = (
        "before the change, and used after it,"
        if change.span
        else "elsewhere, and used there,"
    )
    return (
        f"A model trained {trained} has an error of {shown(result, kept)} with the "
        f"column and {shown(result, dropped)} without."
    )


def details(result, finding):
    change = finding.change
    show(f"<h3>{escape(str(finding.name))}</h3>")
    what = difference(result, finding)
    words = f"It {where(change)}{what}."
    if change and change.span and change.abrupt:
        ends = (place(change, end) for end in change.span)
        words += " The change probably lies between {} and {}.".format(*ends)
    fate = (
        "It may still be a cause, so ZIN keeps it; whether you should depends on what dropping it costs."
        if finding.effect
        else "ZIN gave it up."
    )
    if not finding.effect and finding.name not in result.dropped():
        fate = "ZIN gave up a combination of columns that includes it."
    words += f" {sure(finding)} ({finding.certainty:.0f} standard errors). {fate}"
    report.note(words)
    if not change:
        return
    fig, key = figures.link(change, finding.effect)
    part, target = (
        f" ({finding.feature})" * bool(finding.feature),
        subject(result, finding),
    )
    link = f"the correlation of the column{part} with {target}"
    if finding.effect:
        link = f"the effect of one unit of the column{part} on {target}, other columns held fixed"
    halves = "for higher and lower targets"
    if finding.label:
        halves = "within that class (higher) and outside it (lower)"
    if finding.effect:
        halves += ", after taking out of both what the other columns explain"
    report.figure(
        fig,
        f"Along {change.axis}: {link}, which is flat if the link is stable. Below it, the column's "
        f"mean {halves}. Uncertainty is two standard errors.{key}",
        alt=f"The column's correlation with the target, and its mean, along z. It {where(change)}.",
    )
    report.note(
        f"{risk(result, finding)} Without this column alone, {cost(result, [finding.name])[0]}"
    )


first_screen(result)

# %% tags=["remove-input"]
if result.findings:
    show("<h2>The unstable columns</h2>")
for finding in result.findings[:8]:
    details(result, finding)
for finding in result.findings[8:]:
    show(
        lead(
            f"‘{finding.name}’",
            f"{where(finding.change)}. {sure(finding)}.",
        )
    )

# %% [markdown]
# ## Errors of the models

# %% tags=["remove-input"]
tests = {"Held-out rows": data.held_out} | (
    {"Test table": data.test} if data.test else {}
)
unstable = [finding.name for finding in result.findings]
models = {"Ordinary fit": []} | (
    {"Without the unstable columns": unstable} if unstable else {}
)
errors = {
    name: result.errors(n, data.train, *tests.values()) for name, n in models.items()
}
errors["ZIN"] = [result.error(result.zin.predict(p.x), p.y) for p in tests.values()]
model = f"a network with {hidden} hidden units" if hidden else "a linear model"
measure = (
    "Typical (root mean squared) error"
    if data.task == "regression"
    else "Share of rows misclassified"
)
report.table(
    pd.DataFrame(errors, list(tests)).T.map(lambda value: shown(result, value)),
    f"{measure} of {model}. The held-out rows are a random quarter of the table, where an unstable "
    "column can still help. Only rows from new circumstances, given as test_table, can show the gain. "
    f"ZIN gave up {listed(result.dropped()) or 'no single column'}.",
)

# %% [markdown]
# ## What this report cannot tell you
#
# - A stable column is not thereby a cause of the target, and an unstable one is not thereby useless.
# - It sees only changes that have already happened, along the columns that you named in `aux`.
# - If several rows describe the same person or object, or follow each other closely in time, it is surer
#   than it should be.
#
# ## What was read

# %% tags=["remove-input"]
report.note(" ".join([f"Data: {source}.", *data.notes]))
roles = data.roles.set_index("Column")
gaps = roles["Missing"].map(lambda count: f" {count:,} are missing." * bool(count))
uses = (
    roles["Role"].str.capitalize().replace("Z", "Aux")
    + ". "
    + roles["Treatment"]
    + gaps
)
shifts = result.shifts.map("{:.1%}".format)
report.table(
    pd.DataFrame({"Shift": shifts, "Use": uses}, roles.index).reset_index(),
    "What became of each column. Its shift is roughly the share of the squared error that comes from its changing link.",
)

# %% [markdown] tags=["book-only"]
# ## The report in four calls
#
# To see how the report is made, we take a table whose answer we know. Let `cause` drive the target `y`. Let `echo` follow
# the target closely in the first half of the time, and loosely in the second. The report should name `echo`
# alone, and place its change at 0.5. We save the table as a file, as yours would be.

# %% tags=["book-only"]
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from invlab import read_table
from invlab.diagnosis import diagnose, prepare

rng = np.random.default_rng(0)
time, cause = rng.random(2000), rng.normal(size=2000)
y = cause + rng.normal(size=2000)
echo = y + np.where(time < 0.5, 0.2, 2) * rng.normal(size=2000)
toy = pd.DataFrame({"y": y, "cause": cause, "echo": echo})

scratch = TemporaryDirectory()
file = f"{scratch.name}/toy.csv"
toy.assign(z=time).to_csv(file, index=False)

# %% [markdown] tags=["book-only"]
# Three calls find the unstable columns. `read_table` reads the file. `prepare` turns its columns into numbers, and
# holds out a quarter of the rows. `diagnose` fits ZIN (default) to the rest, and looks for the place along $z$ where each
# unstable column changes.

# %% tags=["book-only"]
frame = read_table(file)
prepared = prepare(frame, target="y", aux="z")
good = diagnose(prepared)
names = [finding.name for finding in good.findings]
scratch.cleanup()

# %% [markdown] tags=["book-only"]
# The fourth call prices the advice. `errors` fits an ordinary model that does not see some of the columns, and gives
# its error on other rows.

# %% tags=["book-only"]
(with_all,) = good.errors([], prepared.train, prepared.held_out)
(without,) = good.errors(names, prepared.train, prepared.held_out)

# %% tags=["book-only", "remove-input"]
report.say(
    f"Here `names` is `{[str(name) for name in names]}`, and the held-out error is {with_all:.3f} with "
    f"every column and {without:.3f} without those. The report puts the same results into words:"
)
first_screen(good)
for finding in good.findings:
    details(good, finding)

# %% [markdown] tags=["book-only"]
# ## What each step does
#
# **Encoding.** Medians and categories are learnt from the training rows alone. Each category becomes an
# indicator; spellings that differ only in letter case are one category, and only the 30 commonest are told
# apart. Whole numbers under a name such as `zipcode` or `store_id` count as categories. Row labels,
# identifiers and free text are left out. The report takes up to 10 columns of $z$, 20 classes, 500 features
# after this encoding, and 25 million values (rows times features). At 50,000 rows of 500 features it
# needs 1.7 GB of memory.
#
# **Which columns.** An ordinary fit, *ERM* (empirical risk minimisation), uses whatever predicts the target in
# the pooled rows. *ZIN* {cite:p}`lin2022` splits the rows by $z$ into *environments*, and gives up what
# behaves differently across them. The report's "ZIN" is always ZIN (default), which [Real tables](real-tables.py) explains.
# It also measures each column's *shift*, and compares it with what shuffled environments give, to see how much
# of it is chance. In a large real table nearly every link drifts a little, so a shift can be certain and yet too
# small to matter. A column is named if ZIN gives it up, or if its shift is both
# large (2% of the squared error) and five standard errors from none. If the target has a trend
# or a season, that must also hold once it is taken out.
#
# **When or where.** For each such column we fit a line from the target to the column, with its own noise, on
# each side of every possible split of $z$, and keep the split with the highest likelihood. A column that ZIN
# keeps is more likely a cause, so there we compare its coefficient, with the other columns held fixed.
# A split is one break, one stretch (such as the summer months), a set of categories, or a combination of two
# columns of $z$. The range given for a break holds all splits that fit nearly as well, and a date is rounded to
# the first of a year or month if that lies within it.
#
# **Can $z$ be trusted?** The [theory of ZIN](identifiability.py) asks that $z$ say nothing about the target
# beyond what the invariant features say. We fit boosted trees, and measure how much of the held-out squared
# error $z$ removes: once by itself, and once as an addition to all the features. If both are 5% or more, the
# target moves with $z$. That is usually a trend or a season. It is called a *leak* only if $z$ is not a time,
# and looks as if it were made from the target: once the target is known, the features say nothing more about $z$.
#
# **False alarms.** `python tests/benchmarks/false_alarms.py` makes 280 tables of 300 or 3,000 rows in which no link
# changes, though the target may trend or have seasons. The report named a column in 4 of them and a leak in 3, all
# with a target of two classes.
#
# ## Exercises
#
# ```{exercise}
# :label: ex-your-data-1
# In the example, let $z$ be the target plus noise instead of the time. Does `echo` still show a shift, and what
# should the report say?
# ```

# %% tags=["solution", "book-only"]
leaky = diagnose(prepare(toy.assign(z=y + rng.normal(size=2000)), "y", "z"))
report.say(
    f"With the time as $z$, ZIN gives up {listed(good.dropped()) or 'nothing'}, and shuffled copies of "
    f"$z$ match its shift with $p = {good.heterogeneity.p_value:.3f}$. With the noisy target it gives up "
    f"{listed(leaky.dropped()) or 'nothing'} ($p = {leaky.heterogeneity.p_value:.3f}$): given the target, "
    "this $z$ is pure noise, and cannot tell the two halves apart. So the report must warn of the leak. "
    f"This $z$ removes {leaky.leak.alone:.0%} of the error by itself, and the time "
    f"{max(good.leak.alone, 0):.0%}."
)

# %% [markdown] tags=["book-only"]
# ```{exercise}
# :label: ex-your-data-2
# Build a $z$ that predicts the target well by itself, and yet is no leak.
# ```

# %% tags=["solution", "book-only"]
upstream = diagnose(
    prepare(toy.assign(z=cause + 0.5 * rng.normal(size=2000)), "y", "z")
)
report.say(
    f"Take a noisy copy of `cause`. By itself it removes {upstream.leak.alone:.0%} of the error, but "
    f"beside the features only {max(upstream.leak.beside, 0):.0%}. All that it knows about the target "
    "passes through an invariant feature, which the theory allows."
)
