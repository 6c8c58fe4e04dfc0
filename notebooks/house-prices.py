# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # House prices across a century (Table 4)
#
# Can a model that has only seen old houses put a price on new ones? {cite:t}`lin2022` pose this as a
# test of ZIN on real data. Their code withholds the year of construction from the predictor, and gives
# it to ZIN as its auxiliary information $Z$. Their Table 4 ranks ZIN first of seven methods. We rerun
# all seven, and ask how far ZIN's place depends on two things that the table does not show: how the
# prices were scaled, and the random seed.
#
# **Data: 21,613 real house sales in King County, Washington**, which come with the library
# ([source and licence](../book/data.md)). The paper links to a table of houses in Ames, Iowa, but the
# authors' code reads the columns of this one.

# %% tags=["parameters"]
# fmt: off
seeds: int = 3  # Random starts of each method {min: 2, max: 30, paper: 10}
steps: int = 400  # Training steps, of which 85% are warm-up {min: 100, max: 20000, paper: 5901}
study_steps: int = 2400  # Training steps in the study of why the published ZIN is unstable on this table {min: 100, max: 20000, paper: 5901}
lam: float = 1000.0  # Penalty weight λ of IRM, EIIL (joint) and ZIN (authors' code) {min: 1, max: 100000}
hrm_rounds: int = 1  # Rounds of HRM {min: 1, max: 20, paper: 5}
# fmt: on

# %% [markdown]
# We start by looking at how houses changed over the century.

# %%
import warnings
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
import torch

from invlab import functional as IF
from invlab import report, sweep
from invlab.engine import Dataset, Glorot
from invlab.methods import ERM, HRM, IRM, ZIN, CollapseWarning, GradientZIN, JointEIIL
from invlab.problems.houses import SCALINGS, HousePrices, king_county
from invlab.report import plots
from invlab.report.evidence import Estimate, judge, judge_any

report.setup()
# Some methods fail on these houses, and the tables will show it.
warnings.simplefilter("ignore", CollapseWarning)
by_year = king_county().groupby("yr_built")[["price", "sqft_living"]].mean()

# %% tags=["hide-input"]
fig, axes = plt.subplots(1, 2, figsize=(6.4, 2.5), sharex=True)
panels = {
    "Price ($1,000)": by_year["price"] / 1000,
    "Living area (sq ft)": by_year["sqft_living"],
}
for ax, (title, means) in zip(axes, panels.items(), strict=True):
    sns.lineplot(means, lw=1, ax=ax)
    ax.axvline(1950.5, color="grey", ls=":")
    ax.axvline(1969.5, color="grey", ls="--")
    ax.set(title=title, xlabel="Year built", ylabel="")
report.figure(
    fig,
    "Newer houses are larger, yet hardly dearer than those built before 1940. Curves are means by "
    "year. The paper's text trains on the houses left of the dotted line, and the authors' code on "
    "those left of the dashed one.",
    alt="Mean price and mean living area against the year of construction.",
)

# %% [markdown]
# ## The problem
#
# Each house has 15 features, such as its areas, rooms, grade and position. The loss is the squared
# error. We standardise the features and the price with the means and standard deviations of the
# **training** houses. So an error of 1 is what we would score on those houses by always guessing
# their mean price. The authors' code reads a table that was scaled beforehand, and neither it nor the
# paper says how. We try other scalings below.
#
# The paper's text and its code split the years differently, so we run both.
#
# | Split | Training | Test |
# |---|---|---|
# | Code | 1900–1969 | 1970–2015 |
# | Text | 1900–1950 | 1951–2000 |
#
# The test years form five decades (the code's last has six years). *Test mean* is the mean of their five
# errors, and *test worst* is the largest.
#
# `HousePrices` is this problem. Like the paper, we hold out no houses for validation. The `resamples`
# will tell us later how much a result owes to the choice of test houses.

# %%
houses = partial(HousePrices, holdout=0, resamples=200)
splits = {split: houses(split=split) for split in ("code", "text")}
with_year = {split: houses(split=split, year_feature=True) for split in splits}

# %% [markdown]
# ## The methods
#
# The [methods](../book/zin-methods.md) differ in where their environments come from.
#
# - **ERM** has none.
# - **IRM** is given the training decades.
# - **EIIL (joint)** and **HRM** look for groups among the rows, without using the year. Their "+Z"
#   versions get the year as a sixteenth feature.
# - **ZIN (authors' code)** learns a partition $\rho$ of the years into $K = 4$ environments.
# - **ZIN (default)** is [this library's own method](../book/default-zin.md), and no part of the
#   reproduction.
#
# The predictor is a network with 32 hidden units, and the settings are those of the authors' code. A
# method with a penalty first runs ERM as a *warm-up*, for 5,000 of every 5,901 steps, and then switches on
# its penalty with weight $\lambda$. EIIL (joint) has a number to learn for every row, so in a short run
# we let those numbers move faster, in proportion.

# %%
schedule = {"lam": lam, "warmup": 5000 / 5901}
erm, irm = ERM(lr=0.005, decay=0.002), IRM(**schedule)
eiil = JointEIIL(**schedule, partition_lr=0.001 * 5901 / steps)
zin = GradientZIN(**schedule, k=4, hidden=64)

# %% [markdown]
# HRM is not in the authors' code, so there are no settings to copy. It is linear, as its inventors
# defined it {cite:p}`liu2021`, and its penalty weight decides how many features it drops. We must choose
# that weight without the test houses. So we make a small copy of the real task: train on the earlier
# training decades, and predict the last one. Given a list of weights, `fit` trains one model for each.


# %%
def tuned_hrm(problem):
    """HRM with its best weight, and how many features it kept at that weight."""
    train = problem.sample().train
    last = train.env == train.env.max()
    earlier, later = (
        Dataset(train.x[rows], train.y[rows], "regression") for rows in (~last, last)
    )
    weights = [1e5, 3e4, 1e4, 3e3, 1e3, 1e2]  # A tie goes to the strongest.
    fit = HRM(lam=weights, rounds=hrm_rounds).fit(earlier, steps=steps)
    best = fit.error(later)[0].round(decimals=4).argmin()
    return HRM(lam=weights[best], rounds=hrm_rounds), int(fit.kept[:, best].sum())


# %% [markdown]
# ## Table 4: seven methods on two splits
#
# A `sweep` trains every method on every problem from several random starts, and returns a table with one
# row for each run. With `search="published"` it tunes nothing, and uses the settings that we gave it.

# %%
run = partial(sweep, search="published", seeds=seeds, steps=steps)
parts = [
    run(splits, [erm, eiil, irm, zin]),
    run(with_year, {"eiil-joint+z": eiil}),
    run(splits, ZIN(), steps=min(steps, ZIN.steps)),
]
kept = {}
for name, problems in {"hrm": splits, "hrm+z": with_year}.items():
    for split, problem in problems.items():
        hrm, kept[name, split] = tuned_hrm(problem)
        parts.append(run({split: problem}, {name: hrm}, model="linear"))
rows = pd.concat(parts, ignore_index=True)

# The paper's rows, under our names. It has all but the last.
order = ["erm", "eiil-joint", "eiil-joint+z", "hrm", "hrm+z", "irm", zin.name, "zin"]
printed = report.printed("zin-table-4").drop(columns="method").set_axis(order[:-1])

# %% tags=["hide-input"]
source = "King County house sales"
capped = f", but {ZIN.steps:,} for {ZIN.label}" * (steps > ZIN.steps)
budget = f"{seeds} seeds; {steps:,} full-batch steps{capped}; {source}"
labels = {n: report.label(n.removesuffix("+z")) + " +Z" * ("+z" in n) for n in order}
scores = ["train_error", "test_error", "test_worst_error"]
for split in splits:
    lines = []
    for name, label in labels.items():
        own = rows[(rows.problem == split) & (rows.method == name)]
        cells = [f"{Estimate.of(own[score]):.3f}" for score in scores]
        # On a phone, an interval may go under its mean.
        lines.append((label, [cell.replace("\xa0", " ", 1) for cell in cells]))
        if name in printed.index:
            lines.append(("(printed)", [f"{v:.3f}" for v in printed.loc[name]]))
    names, cells = zip(*lines, strict=True)
    report.table(
        pd.DataFrame(cells, names, ["Train", "Test mean", "Test worst"]),
        f"Table 4 on the {split}'s split: mean squared error, with a 95% interval over seeds. "
        "Under each of our rows is the paper's.",
        budget=budget,
        headline=True,
    )

# %% tags=["remove-input"]
report.say(
    f"In the runs that chose its weight, HRM kept {kept['hrm', 'code']} of the 15 features on the "
    f"code's split, and {kept['hrm', 'text']} on the text's. With all of them it "
    "is plain least squares. We know neither the settings nor the model behind the printed HRM "
    "rows, so **we give no verdict on HRM**, and leave it out of the ranking. Do not read the last row "
    "as a gain from invariance either: below we check whether ZIN (default) drops any feature at all."
)

# %% [markdown]
# The rows also hold the error in each test decade. They show whether a method gets worse as the houses
# get newer.

# %%
decades = rows.melt(
    ["problem", "method", "seed"],
    rows.filter(regex=r"test_error_\d+").columns.tolist(),
    var_name="decade",
    value_name="error",
).dropna()
decades["decade"] = decades["decade"].str[-4:].astype(int) // 10 * 10
means = rows.groupby(["problem", "method"])[["train_error", "test_error"]].mean()
growth = means.test_error / means.train_error

# %% tags=["hide-input"]
fig, axes = plt.subplots(1, 2, figsize=(6.4, 3.6), sharey=True)
plain = decades[~decades.method.str.endswith("+z")]
for ax, (split, part) in zip(axes, plain.groupby("problem"), strict=True):
    plots.curves(part, "decade", "error", ax, marker="o", markersize=4)
    ax.set(title=f"The {split}'s split", xlabel="Decade built", yscale="log")
    ax.set(xticks=part.decade.unique(), ylabel="Mean squared error")
    ax.get_legend().remove()
axes[0].yaxis.set_major_locator(plt.LogLocator(subs=(1, 2, 5)))
axes[0].yaxis.set_major_formatter("{x:g}")
axes[0].yaxis.set_minor_formatter("")
fig.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
report.figure(
    fig,
    "Error in each test decade, without the +Z versions. A line is the mean over seeds, and its band runs from the best seed "
    f"to the worst. ERM's test mean is {growth['code', 'erm']:.1f} times its training error on the "
    f"code's split, and {growth['text', 'erm']:.1f} times on the text's.",
    alt="For both splits, each method's mean squared error against the decade of construction.",
    budget=budget,
    headline=True,
)

# %% [markdown]
# ## What counts as reproduced
#
# Our numbers and the printed ones need not be in the same units, since we do not know how the authors
# scaled the price. A ratio of two errors does not depend on the unit, so ratios are what we check. To ask
# whether method $a$ has more than $c$ times the error of method $b$, we estimate the difference
#
# $$\text{error}_a - c \cdot \text{error}_b,$$
#
# and see whether it is clearly above zero.
#
# Two things could move that difference by chance. One is the random start of the network, and the seeds
# measure it. The other is which houses happened to be sold. We measure that by the *bootstrap*: draw each
# decade's test houses again with replacement, many times, and see how much the result varies. Every run
# has been scored on the same 200 draws. Both methods also share their seeds, so we subtract first and
# measure the spread afterwards. Luck that helps both of them then cancels.


# %%
def errors(problem, method):
    """A row for each seed: its test mean, and then the same on each resample."""
    own = rows[(rows.problem == problem) & (rows.method == method)].set_index("seed")
    return own.filter(regex="^test_error$|^test_resample")


def estimate(table):
    """The mean of such a table, with the noise of the seeds and of the houses."""
    resampled = table.filter(like="resample").mean()
    sales = Estimate(0, resampled.std(), dof=len(resampled) - 1)
    return Estimate.of(table["test_error"]) + sales


def difference(problem, a, b, c=1):
    return estimate(errors(problem, a) - c * errors(problem, b))


# %% [markdown]
# An effect counts if it is at least **half the printed one**, with its whole 95% interval on that side
# ([the general rule](../book/full-protocol.md#how-an-experiment-is-judged)). If the paper prints a ratio of
# 3, for example, we ask for 2. Only runs at the authors' 5,901 steps and $\lambda$ = 1,000 can decide.
# When we fixed this, we had seen ten seeds of Table 4, and trial runs of ERM and ZIN (authors' code)
# under the scalings below.


# %%
def halfway(a, b):
    """The ratio of two test means that is half of the printed effect."""
    return (1 + printed.test_mean[a] / printed.test_mean[b]) / 2


full = steps == 5901 and lam == 1000
rise = printed.test_mean["erm"] / printed.train["erm"]
trained = rows.query("problem == 'code' and method == 'erm'")["train_error"]
shift = estimate(errors("code", "erm")) - Estimate.of(trained) * ((1 + rise) / 2)
lag = difference("code", "eiil-joint", "erm", halfway("eiil-joint", "erm"))
# To confirm that the year brings no gain, we rule out the gain that would count for ZIN.
gain = halfway(zin.name, "erm")
no_gain = difference("code", "eiil-joint+z", "eiil-joint", gain)


# %% tags=["remove-input"]
def ratio(split, a, b):
    return means.test_error[split, a] / means.test_error[split, b]


def on_splits(values):
    return "; ".join(f"{v:.1f} times on the {s}'s split" for s, v in values.items())


ours = f"{source}, scaled by the training houses"
report.claim(
    "zin/table-4/shift",
    statement="ERM does much worse on newer houses than on the houses it was trained on.",
    printed=f"test mean {rise:.1f} times the training error",
    measured=on_splits(growth[:, "erm"]),
    criterion=f"At least {(1 + rise) / 2:.2f} times, on the code's split.",
    **vars(judge([shift], low=0).given(full)),
    data=ours,
)
bound = halfway("eiil-joint", "erm")
report.claim(
    "zin/table-4/eiil",
    statement="EIIL (joint), which gives every row a weight of its own, does worse than ERM.",
    printed=f"test mean {2 * bound - 1:.1f} times ERM's",
    measured=on_splits({s: ratio(s, "eiil-joint", "erm") for s in splits}),
    criterion=f"At least {bound:.2f} times, on the code's split.",
    **vars(judge([lag], low=0).given(full)),
    data=ours,
)
pair = "code", "eiil-joint+z", "eiil-joint"
report.claim(
    "zin/table-4/year-as-feature",
    statement="Giving the year to EIIL (joint) as a feature does not help it.",
    printed=f"test mean changes by {printed.test_mean[pair[1]] - printed.test_mean[pair[2]]:+.3f}",
    measured=f"{difference(*pair):+.3f}, or {ratio(*pair) - 1:+.1%}",
    criterion=f"On the code's split, the year lowers the test mean by less than {1 - gain:.1%}, "
    "which is half of ZIN's printed lead over ERM.",
    **vars(judge([no_gain], low=0).given(full)),
    data=ours,
)

# %% [markdown]
# ## Table 4's ranking: does ZIN come first?
#
# Scaling looks like housekeeping, but here it can change the task. We try four ways to standardise.
#
# | Scaling | Means and deviations come from |
# |---|---|
# | Training | The training houses, as above |
# | Table | All the houses |
# | Price by year | The houses built in the same year, for the price; all the houses, for the features |
# | All by year | The houses built in the same year, for every column |
#
# The first two differ only in their units and their origin. That still matters a little, because the
# gradient penalty and weight decay both depend on them. The last two ask a new question: is this house dear
# *for its year*? Scaling every column by year removes much of the drift between old and new houses. Scaling
# the price alone leaves the new houses larger but no dearer, which can mislead a model even more.
# Only the first scaling is open to
# someone who has not seen the test houses, but any of them could be behind the printed table. So we run
# ZIN (authors' code) and its two judged rivals under each, on the code's split.

# %%
others = {scaling: houses(scaling=scaling) for scaling in SCALINGS[1:]}
rows = pd.concat([rows, run(others, [erm, irm, zin])], ignore_index=True)
cases, rivals = ["code", *others], ["erm", "irm"]
leads = [
    [difference(case, zin.name, rival, halfway(zin.name, rival)) for rival in rivals]
    for case in cases
]
test = rows.pivot(index=["problem", "seed"], columns="method", values="test_error")
ratios = (test[zin.name] / test["erm"]).loc[cases].reset_index(name="ratio")
printed_ratio = printed.test_mean[zin.name] / printed.test_mean["erm"]

# %% tags=["hide-input"]
titles = {
    case: scaling.replace("-", " ").capitalize()
    for case, scaling in zip(cases, SCALINGS, strict=True)
}
trio, named = [*rivals, zin.name], {"Printed": "Printed", **titles}
both = rows.pivot_table(["train_error", "test_error"], "problem", "method")
for score, column in {"train_error": "train", "test_error": "test_mean"}.items():
    both.loc["Printed", [(score, n) for n in trio]] = printed[column][trio].to_numpy()
cells = both.loc[list(named)].map("{:.2f}".format)
cells = (cells.train_error + " / " + cells.test_error)[trio]
report.table(
    cells.rename(index=named, columns=labels),
    "Training error / test mean under four scalings, each in its own units.",
    budget=budget,
    headline=True,
)
gaps = {
    f"Minus {labels[n]}": [
        f"{printed.test_mean[zin.name] - printed.test_mean[n]:+.2f}"
    ]
    + [f"{difference(case, zin.name, n):+.2f}" for case in cases]
    for n in rivals
}
report.table(
    pd.DataFrame(gaps, named.values()),
    f"The test mean of {zin.label} minus each rival's, with 95% intervals. Below zero, it leads.",
    budget=budget,
    headline=True,
)

ratios["Scaling"] = ratios.problem.map(titles)
lucky = ratios[ratios.ratio <= printed_ratio]
fig, ax = plt.subplots(figsize=(6.4, 2.7))
sns.stripplot(
    ratios, x="ratio", y="Scaling", color=zin.color, jitter=False, alpha=0.7
)
ax.axvline(1, color="grey", lw=0.8, label="level with ERM")
ax.axvline(printed_ratio, color="black", ls="--", label="printed")
ax.set(xlabel="Test mean ÷ ERM's, from the same start")
fig.legend(loc="outside upper center", ncols=2)
report.figure(
    fig,
    f"One dot for each seed of {zin.label}; left of 1, it beats ERM. Its test mean runs from {ratios.ratio.min():.2f} to "
    f"{ratios.ratio.max():.2f} times ERM's, and {len(lucky)} of the {len(ratios)} runs lead ERM by "
    "as much as the printed row does.",
    alt="For four scalings, the ratio of ZIN's test error to ERM's in each seed, beside the "
    "printed ratio.",
    budget=budget,
    headline=True,
)

# %% tags=["remove-input"]
report.claim(
    "zin/table-4/ranking",
    statement=f"{zin.label} has a lower test error than ERM, and than IRM on the decades.",
    printed="test mean "
    + ", ".join(f"{printed.test_mean[n]:.3f} for {labels[n]}" for n in trio[::-1]),
    measured="Its test mean minus ERM's, by scaling: "
    + "; ".join(
        f"{title.lower()} {difference(case, zin.name, 'erm'):+.3f}"
        for case, title in titles.items()
    ),
    criterion="Under at least one of the four scalings, it leads both by half its printed lead "
    "or more. It is not reproduced only if that is ruled out under all four.",
    **vars(judge_any(leads, high=0).given(full)),
    erratum="erratum-house-data",
    data=source,
)
if lucky.empty:
    report.say(
        "No single run here leads ERM by as much as the printed row does."
        + " But the seeds spread out only after a long warm-up, and this run is not at the authors' "
        "settings. For a run that is, see the [full-protocol results](../book/full-protocol.md)."
        * (not full)
    )
else:
    report.say(
        "**The printed row is consistent with one good seed.** The paper gives no error bars, and "
        "its authors' instructions run a single seed. Here the printed lead over ERM turns up in "
        + ", ".join(
            f"{(lucky.problem == case).sum()} of {seeds} seeds ({title.lower()})"
            for case, title in titles.items()
        )
        + ". One such run cannot show that ZIN is better on average, and one bad run cannot show "
        "that it is worse."
    )
report.download(
    rows.drop(columns=rows.filter(like="test_resample").columns),
    "runs",
    "Every run of Table 4 and of the other scalings, with its settings and each decade's error",
)

# %% [markdown]
# ## Which environments does ZIN infer?
#
# A sweep keeps scores and not models, so to look inside ZIN (authors' code) we fit it ourselves. This
# section and the next use **training houses only**, from the code's split. `record` keeps the networks at
# some steps after the warm-up, for the next section.

# %%
sample = splits["code"].sample()
train, test_houses = sample.train, sample.test
switch = int(zin.warmup * study_steps)
after = np.unique(np.geomspace(1, study_steps - switch, 40).round()).astype(int)


def study(method):
    options = {"model": Glorot((32,)), "record": [switch, *(switch + after).tolist()]}
    return method.fit([train.pooled()] * seeds, steps=study_steps, **options)


jump = study(zin)
years = torch.arange(1900.0, 1970.0)
likeliest = jump.environments(years[:, None]).argmax(1).numpy()  # (seeds, years)

# %% tags=["hide-input"]
study_budget = (
    f"{seeds} seeds; {study_steps:,} steps; the training houses of the code's split"
)
# An environment's number is arbitrary, so colour them in order of appearance.
ordered = pd.DataFrame([pd.factorize(row)[0] for row in likeliest])
ordered.columns = years.int().tolist()
fig, ax = plt.subplots(figsize=(6.4, 1.1 + 0.18 * seeds))
colours = list(report.PALETTE[:4])
sns.heatmap(ordered, cmap=colours, vmin=0, vmax=3, cbar=False, xticklabels=10, ax=ax)
ax.set(xlabel="Year built", ylabel="Seed")
report.figure(
    fig,
    f"The likeliest environment of each training year under {zin.label}, a colour for each. Of "
    f"the four environments on offer, a run uses {ordered.nunique(axis=1).mean():.1f} on average.",
    alt="For each seed, a strip of years coloured by inferred environment.",
    budget=study_budget,
)

# %% [markdown]
# The penalty gives $\rho$ a reason to leave environments empty. It is
# [the gradient penalty](time-and-space.py#from-objective-2-to-the-gradient-penalty),
#
# $$
# P = \sum_{k=1}^K \Big( \frac1n \sum_{i=1}^n \rho_k(z_i)\, \ell'_i f_i \Big)^2 ,
# $$
#
# where $f_i$ is the prediction for house $i$, and $\ell'_i = 2(f_i - y_i)$ is the derivative of its loss.
# The bracket is negative if environment $k$ would gain from stretching the predictions away from zero, the mean
# price, and positive if it would gain from shrinking them. Suppose that two environments have brackets $a$ and $b$ of the same sign. Merging
# them raises $P$, because $(a+b)^2 > a^2 + b^2$. And $\rho$ is trained to make $P$ large. So its best partition
# has only two parts: the years that want the predictions stretched, and those that want them shrunk.
#
# ## Why the published schedule is unstable
#
# At the authors' settings, the seeds of ZIN (authors' code) differ far more than ERM's: see the
# [full-protocol results](../book/full-protocol.md). Why?
#
# The suspect is the end of the warm-up. The optimiser, Adam, divides each gradient by the root of a
# running mean of its past squares, with a memory of about 1,000 steps. After a long warm-up, ERM has
# converged. Its gradients have been tiny for a long time, and so that divisor is tiny too. Then, in one
# step, the loss changes from the risk $R$ to
#
# $$\frac{R + \lambda P}{1 + \lambda}.$$
#
# If the new gradient is large by the old standard, every weight takes several full-sized steps at once,
# and the fit is wrecked. Little pulls it back. The penalty asks only that $K$ numbers be zero, which many
# poor networks also achieve, and the risk now has a weight of only $1/(1+\lambda)$.
#
# If this is right, the damage comes from the *jump* in $\lambda$ and not from its size. To test that, we
# change one thing. In place of the jump, $\lambda$ grows geometrically from 1 to the same final value, over
# the first half of the remaining steps.


# %%
class RampedZIN(GradientZIN):
    def strength(self, progress):
        done = 2 * (progress - self.warmup) / (1 - self.warmup)
        return self.lam ** min(max(done, 0), 1)


ramp = study(RampedZIN(**schedule, k=4, hidden=64))
fits = {"λ jumps": jump, "λ ramps up": ramp}
recovery = pd.DataFrame(
    {"schedule": name, "step": step, "seed": seed, "error": float(error)}
    for name, fit in fits.items()
    for step in after
    for seed, error in enumerate(
        fit.history[switch + step].error(train.pooled())[:, 0]
    )
)

# %% tags=["hide-input"]
fig, axes = plt.subplots(1, 2, figsize=(6.4, 2.8), sharey=True)
each_seed = {"units": "seed", "estimator": None, "color": zin.color, "lw": 1}
for ax, (name, part) in zip(axes, recovery.groupby("schedule"), strict=True):
    sns.lineplot(part, x="step", y="error", **each_seed, ax=ax)
    ax.set(title=name, xlabel="Steps since the warm-up", xscale="log")
axes[0].set(ylabel="Training error", ylim=0)
peaks = recovery.groupby("schedule").error.max()
report.figure(
    fig,
    "Training error after the warm-up, with one line for each seed. Both panels start from the same networks. The error peaks at "
    f"{peaks['λ jumps']:.2f} when λ jumps, as in the authors' code, and at "
    f"{peaks['λ ramps up']:.2f} when it ramps up.",
    alt="Training error after the warm-up, with a sudden and with a gradual penalty weight.",
    budget=study_budget,
)
report.download(recovery, "schedules", "The points of this figure")

# %% [markdown]
# A gentler schedule would be no cure if it simply failed to enforce the penalty. So we compare the final
# networks on their penalty as well as on their error.


# %%
def outcome(fit):
    prices, shares = fit.scores(train.x)[:, 0], fit.environments(train.z)
    final = fit.error(train.pooled())
    penalties = [
        IF.zin_penalty(f, train.y, rho.T, "regression")
        for f, rho in zip(prices, shares, strict=True)
    ]
    return {
        "Error of the best seed": float(final.min()),
        "Error of the worst seed": float(final.max()),
        "Disagreement": float(prices.var(0).mean()),
        "Largest penalty": float(max(penalties)),
    }


stability = pd.DataFrame({name: outcome(fit) for name, fit in fits.items()})

# %% tags=["remove-input"]
report.table(
    stability.map("{:.3g}".format),
    "The final networks on the training houses. Disagreement is the variance of a house's predicted "
    "price over the seeds, averaged over the houses.",
    budget=study_budget,
)
sudden, gradual = stability.iloc[1] - stability.iloc[0]
curves = recovery.pivot_table("error", "step", "schedule")
damage = (curves.iloc[-1] - curves.iloc[0]).tolist()
report.say(
    f"From the end of the warm-up to the last step, the mean training error changes by "
    f"{damage[0]:+.3f} with a jump and {damage[1]:+.3f} with a ramp. The seeds' final errors span "
    f"{sudden:.3f} and {gradual:.3f}. "
    + (
        "So the jump does most of the damage: the published schedule stops at a random point "
        "of the recovery from a shock. "
        if damage[0] > 3 * max(damage[1], 0.01)
        else "With these settings the two schedules differ too little to blame the jump; the "
        "shock needs a long warm-up and a large $\\lambda$. "
    )
    + "The paper's own row is consistent with such a shock: it prints a training error of "
    f"{printed.train[zin.name]:.2f} for ZIN, against {printed.train['erm']:.2f} for ERM."
)

# %% [markdown]
# ZIN (default) has no such switch. It chooses its features first, and then runs ERM on them. So one step
# of training is enough to see what it chose.

# %%
choices = [
    choice
    for problem in splits.values()
    for choice in ZIN().fit([problem.sample().train] * seeds, steps=1).shifts
]
whole = sum(choice.kept.all() and not len(choice.removed) for choice in choices)

# %% tags=["remove-input"]
report.say(
    f"It kept every feature in {whole} of its {len(choices)} runs. A run that keeps every feature is ERM "
    "with another learning rate, so do not read its row of Table 4 as a gain from invariance."
)

# %% [markdown]
# ## Where it breaks
#
# Invariance is a remedy for one kind of shift: a feature whose link to the target changes *within the
# training data*. Much of the shift here is of another kind. Newer houses are larger than most that the
# network has seen, so it must extrapolate, and no penalty on the old houses tells it how. The year may
# also be a cause of the price, as buyers can value age or newness for their own sake. Then no set of
# features is invariant across the years, and [Condition 1](identifiability.py) of the theory fails.
#
# The sign of the errors shows which way the models go wrong. A run's `test_bias` is the mean, over the test
# houses, of its predicted price minus the true one.

# %%
bias = rows.pivot_table("test_bias", "method", "problem")[["code", "text"]]

# %% tags=["hide-input"]
report.table(
    bias.loc[order].rename(index=labels, columns="The {}'s split".format),
    "By how much each method overprices the test houses, in standard deviations of the training "
    "prices. A negative number means that it underprices them.",
    budget=budget,
    digits=2,
)

# %% [markdown]
# When a model overprices newer houses, anything that lowers its predictions a little improves its test
# error, even damage to the fit. A low test error beside a high training error is therefore weak evidence
# that a method has found invariant features. A trend in the year can correct the same bias, which is how
# a linear model can gain from having the year as a feature.
#
# To ask the same questions of another table, see [ZIN on your own table](your-data.py).
#
# ## Exercises
#
# ```{exercise}
# :label: ex-house-prices-1
# The gradient penalty has a trivial minimum. Find a predictor that ignores every feature and has $P = 0$ under
# every partition. What is its training error? Compare it with the figure of the steps after the warm-up.
# ```

# %% tags=["solution"]
trivial = train.y.square().mean()
report.say(
    "Every term of $P$ has the factor $f_i$, so $f = 0$ gives $P = 0$. Its training error is the "
    f"variance of the standardised price, {trivial:.2f}, and the highest error after the jump was "
    f"{peaks['λ jumps']:.2f}. Only the risk, with its weight of $1/(1+\\lambda)$, speaks against "
    "this predictor."
)

# %% [markdown]
# ```{exercise}
# :label: ex-house-prices-2
# How much of ERM's test error comes from a few houses? The networks at the end of the warm-up are ERM's. Find
# the share of their summed squared error that is due to the worst 1% of the test houses. What does that mean
# for comparisons?
# ```

# %% tags=["solution"]
guesses = jump.history[switch].scores(test_houses.x)[:, 0]
squares = (guesses - test_houses.y).square().mean(0)
largest = squares.topk(len(squares) // 100).values
report.say(
    f"These {len(largest)} houses carry {largest.sum() / squares.sum():.0%} of the error. A difference "
    "between two methods can therefore rest on a handful of sales, which is why the intervals above "
    "count the choice of houses as well as the seeds."
)

# %% [markdown]
# ```{exercise}
# :label: ex-house-prices-3
# A test worst of 0.5 says little until it has a yardstick. Fit linear least squares on the code's split, and
# compare it with the network on the training houses and on the worst test decade.
# ```

# %% tags=["solution"]
old, new = (np.c_[part.x, np.ones(len(part.x))] for part in (train, test_houses))
# Living area is the sum of two other features, so one direction must be cut.
w = np.linalg.lstsq(old, train.y.numpy(), rcond=1e-6)[0]
fitted = np.mean((old @ w - train.y.numpy()) ** 2)
misses = pd.Series(new @ w - test_houses.y.numpy())
line = (misses**2).groupby(test_houses.env.numpy()).mean().max()
network = rows.query("problem == 'code' and method == 'erm'")
report.say(
    f"The line scores {fitted:.2f} in training and {line:.2f} in its worst test decade. ERM's "
    f"network scores {network.train_error.mean():.2f} and {network.test_worst_error.mean():.2f}. "
    "HRM is linear too, so the line, and not the network, is its fair baseline."
)
