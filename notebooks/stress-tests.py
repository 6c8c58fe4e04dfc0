# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Stress tests
#
# The unit-tests paper {cite:p}`debartolomeis2022` concludes that, among the methods it tried,
# AND-mask does best on its enhanced suite. Here we ask how far that conclusion carries: to
# regression, to features that are mixed together, to more environments, and against newer methods.
#
# Before we trust our instruments with new questions, we check them against numbers that someone else
# published. The claims in this chapter are our own, and the scorecard counts them apart from the
# papers'.

# %% tags=["parameters"]
# fmt: off
samples: int = 1000  # Rows per environment in the replay {min: 200, max: 100000, paper: 10000}
seeds: int = 2  # Seeds for the replay's Examples 2 and 3 {min: 2, max: 50, paper: 25}
regression_seeds: int = 3  # Seeds for the replay's Example 1 {min: 2, max: 50, paper: 50}
replay_scrambled: bool = False  # Whether the replay includes the scrambled forms {paper: true}
board_samples: int = 1000  # Rows per environment elsewhere {min: 200, max: 100000}
board_steps: int = 1000  # Training steps elsewhere {min: 100, max: 100000, paper: 5000}
board_seeds: int = 2  # Seeds for the leaderboards {min: 1, max: 50, paper: 5}
curve_seeds: int = 4  # Seeds for each number of environments {min: 1, max: 50, paper: 10}
env_stride: int = 4  # Step between 2 and 10 environments {choices: [1, 2, 4, 8], paper: 1}
# fmt: on

# %% [markdown]
# A picture shows why mixed features are a danger. AND-mask moves a weight only if the environments'
# gradients agree on its sign, and a sign depends on how the axes are drawn. Take three gradients that
# agree on an invariant weight and disagree on a spurious one, and turn them by 45 degrees.

# %%
import numpy as np
import pandas as pd

from invlab import report

gradients = np.array([[1.0, 1.5], [1.0, 0.6], [1.0, -0.8]])
turned = gradients @ np.array([[1, -1], [1, 1]]) / 2**0.5

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

from invlab.report import diagrams, plots

report.setup()
one_run = f"{board_samples:,} rows per environment, {board_steps:,} steps"

fig, axes = plt.subplots(1, 2, figsize=(6, 3), sharex=True, sharey=True)
for ax, arrows in zip(axes, (gradients, turned), strict=True):
    for e, (tip, ink) in enumerate(zip(arrows, report.PALETTE, strict=False), 1):
        ax.annotate("", tip, (0, 0), arrowprops={"arrowstyle": "-|>", "color": ink})
        ax.text(*tip * 1.05, f"$g_{e}$", color=ink, va="center")
    ax.axhline(0, color="0.7", lw=0.8)
    ax.axvline(0, color="0.7", lw=0.8)
    ax.set(xlim=(-0.4, 2.2), ylim=(-1.6, 1.8), xticks=[], yticks=[])
axes[0].set(title="As drawn", xlabel="invariant weight", ylabel="spurious weight")
axes[1].set(title="Rotated", xlabel="first mixture", ylabel="second mixture")
report.figure(
    fig,
    "In both panels the three gradients agree on the horizontal axis alone, so AND-mask moves along "
    "it. On the left that is the invariant direction. On the right it is half spurious.",
    alt="Three arrows from the origin, before and after a rotation by 45 degrees.",
)

# %% [markdown]
# ## The whole suite
#
# {cite:t}`aubin2021` define three problems. We have met Example 2
# ([cows and camels](cows-and-camels.py)) and Example 3 ([the small margin](small-margin.py)).
# Their **Example 1**, which is not the ZIN paper's, is a regression, so its error is a mean squared error. The invariant features cause a
# hidden vector $h$, whose sum is the target. The spurious features are a noisy *effect* of $h$. How much
# they should be trusted depends on how noisy $h$ is, and that differs between the environments.

# %% tags=["hide-input"]
inv, spu = r"$x_\mathrm{inv}$", r"$x_\mathrm{spu}$"
places = {
    inv: (0, 0),
    "$h$": (1.1, 0),
    spu: (2.2, 0),
    "$y$": (2.2, 1),
    "$e$": (0.55, 1),
}
ax = diagrams.causal(
    places,
    [(inv, "$h$"), ("$h$", spu), ("$h$", "$y$")],
    changing=[("$e$", inv), ("$e$", "$h$")],
    hidden=["$h$"],
)
report.figure(
    ax.figure,
    "Example 1. The environment e sets the amount of noise (dashed arrows), and h is not observed.",
    alt="The invariant features cause a hidden vector, which causes the target and the spurious "
    "features. The environment acts on the invariant features and on the hidden vector.",
)

# %% [markdown]
# Each problem also has a **scrambled** form, in which the learner sees the features after one unknown
# rotation, so that no column is purely invariant or purely spurious. The
# [reference](../book/methods.md) defines them all.
#
# ## Do we reproduce the errors of Aubin et al.?
#
# Aubin et al. published the test errors of five methods on those six problems, over 50 seeds. Their
# search had twenty trials, or random settings of the hyperparameters, which we can replay exactly.
# Their AND-mask is a variant that takes plain gradient steps, and we call it AND-mask (Aubin et al.).
# We share no code with them and draw different data, so if our errors agree with theirs, that tests our
# generators, methods and rule for selection all together. The scrambled forms are replayed only with
# `replay_scrambled`, as in the [full protocol](../book/full-protocol.md).

# %%
from invlab.search import summary, sweep

five = ["erm", "irmv1", "iga", "and-mask-aubin", "oracle"]
theirs = {"search": "aubin-replay", "trials": 20, "steps": 10_000, "samples": samples}
forms = ["", "-scrambled"] if replay_scrambled else [""]
regression = [f"example1{form}" for form in forms]
classification = [f"example{number}{form}" for number in (2, 3) for form in forms]

replay = pd.concat(
    [
        sweep(regression, five, seeds=regression_seeds, **theirs),
        sweep(classification, five, seeds=seeds, **theirs),
    ],
    ignore_index=True,
)

# %% [markdown]
# Two means can be made to "agree" simply by measuring them badly, so we ask for more: the whole 95%
# interval of their difference must lie inside a fixed margin
# ([the general rule](../book/full-protocol.md#how-an-experiment-is-judged)). The table's use is to tell
# an error near 0 from one near 0.5, and the margin is a tenth of that range, 0.05. For the squared
# errors of Example 1, it is a tenth of the published value. We had seen a full run when we fixed these.
# With only a few seeds, most intervals are wider than the margin, and nothing is decided.

# %%
from invlab.report.evidence import Estimate, judge, judge_any

published = report.printed("aubin-2021").replace({"and-mask": "and-mask-aubin"})
published = published[published["n_envs"] == 3]
both = summary(replay).merge(
    published, on=["problem", "method"], suffixes=("", "_theirs")
)


def gap(row):
    """Our error minus theirs, with the margin as the unit."""
    # A few seeds can miss a rare outcome, so our spread is taken to be at least theirs.
    spread = max(row.test_error_sd, row.test_error_sd_theirs)
    mine = Estimate.from_summary(row.test_error, spread, row.seeds)
    other = Estimate.from_summary(row.test_error_mean, row.test_error_sd_theirs, 50)
    margin = row.test_error_mean / 10 if row.problem in regression else 0.05
    return (mine - other) * (1 / margin)


both["gap"] = [gap(row) for row in both.itertuples()]
both["inside"] = [abs(gap.value) + gap.radius() <= 1 for gap in both["gap"]]


# %% tags=["hide-input"]
def shown(row):
    digits = 2 if row.problem in regression else 3
    ours = f"{row.test_error:.{digits}f}" + ("" if row.inside else "\xa0?")
    return {"Ours": ours, "Published": f"{row.test_error_mean:.{digits}f}"}


places = [
    [
        f"Example {name[7]}" + ", scrambled" * ("-" in name)
        for name in both["problem"]
    ],
    both["method"].map(report.label),
]
report.table(
    pd.DataFrame(map(shown, both.itertuples()), pd.MultiIndex.from_arrays(places)),
    "Our test errors beside those that Aubin et al. published, with three environments and selection "
    "on validation error. A question mark means that the interval of the difference is not wholly "
    "inside the margin.",
    budget=f"20 trials × {seeds} seeds ({regression_seeds} on Example 1), {samples:,} rows per "
    "environment, 10,000 steps",
    headline=True,
)
report.download(replay, "replay", "Every trial and seed of the replay.")

# %% tags=["remove-input"]
for number in (1, 2, 3):
    own = both[both["problem"].str.startswith(f"example{number}")]
    report.claim(
        f"beyond/aubin/example-{number}",
        statement=f"On Example {number}, our suite gives the errors that Aubin et al. published.",
        printed=f"{len(own)} errors, each over 50 seeds",
        measured=f"{own['inside'].sum()} of {len(own)} intervals lie inside the margin; the "
        f"largest difference is {max(abs(e.value) for e in own['gap']):.2f} margins",
        criterion="Every difference is within "
        + ("a tenth of the published error" if number == 1 else "0.05")
        + ", in both forms, at their 10,000 rows per environment.",
        **vars(
            judge(own["gap"], -1, 1).given(samples == 10_000 and replay_scrambled)
        ),
    )

# %% [markdown]
# ### What a ± over seeds leaves out
#
# It matters that we replayed *their* trials. With only twenty, the result on Example 2 depends on whether
# one of them happens to fall in the small region that [works](cows-and-camels.py). A standard deviation
# over seeds does not include that luck, which the first exercise explores.
#
# Nor does it include the luck of selection. When two trials are nearly tied on validation error, other
# data may select the other one, and its test error can be quite different. IRMv1 on Example 1 shows
# this. Regression is cheap, so we can run that search at full size in any build. We take its three
# leading trials, and compare their validation errors seed by seed.

# %%
cell = sweep("example1", "irmv1", search="aubin-replay", seeds=50)

validation = cell.pivot(index="seed", columns="trial", values="validation_error")
leaders = validation.mean().nsmallest(3).index
lag = validation[leaders].sub(validation[leaders[0]], axis=0)
test = cell.pivot(index="seed", columns="trial", values="test_error")[leaders]

# %% tags=["hide-input"]
target = both.query("problem == 'example1' and method == 'irmv1'").iloc[0]
rate = cell.groupby("trial")["lr"].first()
tied = {
    f"Trial\xa0{t}": [
        f"{lag[t].mean():.3f}\xa0±\xa0{lag[t].sem():.3f}",
        f"{test[t].mean():.2f}\xa0±\xa0{test[t].std(ddof=0):.2f}",
    ]
    for t in leaders
}
printed = f"{target.test_error_mean:.2f}\xa0±\xa0{target.test_error_sd_theirs:.2f}"
tied["Published"] = ["", printed]
report.table(
    pd.DataFrame(tied, index=["Lag", "Test error"]).T,
    "The three leading trials of IRMv1 on Example 1. The lag is the validation error above the "
    "best trial's, ± its standard error. The test error's ± is a standard deviation over seeds.",
    budget="20 trials × 50 seeds, 10,000 rows per environment, 10,000 steps",
)
report.download(cell, "irmv1", "Every trial and seed of this search.")

# %% tags=["remove-input"]
nearest = (test.mean() - target.test_error_mean).abs().idxmin()
if nearest == leaders[0]:
    reading = "It is also the one that we select."
else:
    behind = lag[nearest].mean() / lag[nearest].sem()
    reading = (
        f"On validation error it trails our winner by {behind:.1f} standard errors."
    )
    if behind < 2:
        reading += (
            " So another 50 data sets could well select it, and theirs may have."
        )
report.say(
    f"Of the three, trial {nearest}, whose learning rate is {rate[nearest]:.5f}, is nearest to the "
    "published test error. Its spread over the seeds is "
    f"{test[nearest].std(ddof=0):.2f}, and the published one is {target.test_error_sd_theirs:.2f}. "
    + reading
)

# %% [markdown]
# ## A leaderboard
#
# Now every method meets every problem under one search, whose ranges cover both of the unit-tests
# paper's. Besides [the methods that we know](cows-and-camels.py), there are four that are not in that paper.
#
# - **V-REx** {cite:p}`krueger2021` penalises the variance of the environments' risks.
# - **GroupDRO** {cite:p}`sagawa2020` keeps shifting weight towards the environment with the highest risk.
# - **SAND-mask** {cite:p}`shahtalebi2021` replaces AND-mask's yes or no by a smooth factor.
# - **ISR-Mean** {cite:p}`wang2022` finds the directions along which the mean of a class moves from
#   one environment to another. It discards them, and runs ERM on the rest.
#
# ISR-Mean must be told $d_\text{inv}$. And since the means of $n_\text{env}$ environments can differ in
# at most $n_\text{env} - 1$ directions, it needs $n_\text{env} > d_\text{spu}$ to find all the spurious
# ones. So we draw two boards, with three environments and with six. We leave out the methods of the
# chapters on ZIN, and `sweep` skips any pair of a problem and a method that does not apply.

# %%
import logging

from scipy.stats import norm

from invlab.methods import METHODS

logging.getLogger("invlab").setLevel("ERROR")  # Do not list the skipped pairs.
zin_paper = {"irm", "eiil", "eiil-joint", "hrm", "zin", "zin-gradient"}
everyone = [name for name in METHODS if name not in zin_paper]
search = {"search": "wide", "trials": 20, "steps": board_steps}
boards = {
    n: sweep(
        "all", everyone, n_envs=n, samples=board_samples, seeds=board_seeds, **search
    )
    for n in (3, 6)
}
three, six = summary(boards[3]), summary(boards[6])

# Within 0.02 of the best invariant error on Example 3.
SOLVED = norm.cdf(-(5**0.5)) + 0.02

# %% [markdown]
# Read the boards by column, since each column has its own colour scale. Do not read much into a dark
# cell on Example 2 as drawn. That problem [needs a long run and a lucky trial](cows-and-camels.py), and
# a search of twenty trials may have none. ISR-Mean is on the second board only.


# %% tags=["hide-input"]
def solvers(results, problem):
    good = results[
        (results["problem"] == problem) & (results["test_error"] <= SOLVED)
    ]
    names = [report.label(name) for name in good["method"] if name != "oracle"]
    return ", ".join(names) or "no method"


for results, count in ((three, "three"), (six, "six")):
    report.figure(
        report.leaderboard(results),
        f"Test error with {count} environments, selected on validation error; paler is better, and n/a "
        "means that the method does not apply. The Oracle aside, the modified Example 3 is solved by "
        f"{solvers(results, 'example3-modified')}; its scrambled form by "
        f"{solvers(results, 'example3-modified-scrambled')}.",
        alt=f"Heat map of the test error of every method on eight problems with {count} environments.",
        budget=f"20 trials × {board_seeds} seeds, {one_run}",
        headline=count == "three",
    )
report.download(
    pd.concat(boards.values(), ignore_index=True),
    "leaderboards",
    "Every trial and seed of both boards.",
)

# %% [markdown]
# ## Rotation
#
# The picture at the top of the page says what to expect in the scrambled columns. AND-mask judges each
# weight by its own signs, so it needs the spurious directions to be *axes*. After a rotation, every
# feature mixes a small invariant mean with large spurious ones, and its signs follow the spurious part.
# A feature that passes the mask brings that part with it. A feature that is masked takes its share of the
# invariant signal away.
#
# The penalties have no such preference for axes. They depend on scores and on the lengths of gradients,
# which a rotation leaves alone. Only their optimiser, Adam, which scales its steps weight by weight,
# notices it. We read AND-mask's two errors on the modified Example 3 off the first board.


# %%
def error(results, problem, method):
    row = results.set_index(["problem", "method"]).loc[problem, method]
    return Estimate.from_summary(
        row["test_error"], row["test_error_sd"], row["seeds"]
    )


upright = error(three, "example3-modified", "and-mask")
rotated = error(three, "example3-modified-scrambled", "and-mask")
fragile = judge([upright], high=SOLVED) & judge([rotated], low=0.25)

# %% tags=["remove-input"]
report.claim(
    "beyond/rotation",
    statement="AND-mask's success on the modified Example 3 does not survive a rotation of the features.",
    printed="solved as drawn, and not when rotated",
    measured=f"test error {upright:.3f} as drawn, {rotated:.3f} rotated",
    criterion="Within 0.02 of the best invariant error as drawn, and above 0.25 when rotated. "
    "Deciding takes 5,000 steps, since a failure may only be unfinished training.",
    **vars(fragile.given(board_steps >= 5000)),
)

# %% [markdown]
# ## More environments
#
# In Example 3, a spurious classifier [looks perfectly invariant](small-margin.py) if its weights give
# the same margin in every environment:
#
# $$w_\text{spu} \cdot \mu_e = 1 \quad \text{for every } e.$$
#
# These are $n_\text{env}$ linear equations in $d_\text{spu} = 5$ unknowns. With up to five environments
# they have a solution. With more they almost surely have none, and then the methods that do not count
# signs get their chance. We return to the original Example 3, and add environments.

# %%
from invlab.problems.unit_tests import Example3

n_envs = list(range(2, 11, env_stride))
rivals = ["erm", "irmv1", "iga", "v-rex", "and-mask", "isr-mean"]
growing = [
    Example3(n_envs=n, samples=board_samples, scrambled=scrambled)
    for scrambled in (False, True)
    for n in n_envs
]
curves = sweep(growing, rivals, seeds=curve_seeds, **search)
most = summary(curves).query("n_envs == 10")

# %% tags=["hide-input"]
titles = {"example3": "Example 3", "example3-scrambled": "Example 3, scrambled"}
look = {"errorbar": "se", "err_style": "bars", "err_kws": {"elinewidth": 0.7}}
look |= {"marker": "o", "markersize": 4, "markeredgewidth": 0}
fig, axes = plt.subplots(1, 2, figsize=(6.4, 3.7), sharey=True)
for ax, (problem, title) in zip(axes, titles.items(), strict=True):
    runs = curves[curves["selected"] & (curves["problem"] == problem)]
    plots.curves(runs, "n_envs", "test_error", ax, **look)
    ax.axvline(5.5, color="0.6", ls=":")
    ax.set(title=title, xlabel="environments", xticks=n_envs)
    ax.get_legend().remove()
fig.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=3)
report.figure(
    fig,
    "Mean test error and its standard error over the seeds, selected on validation error. Right of the "
    "dotted line there are more environments than spurious features. With 10 environments, Example 3 "
    f"is solved by {solvers(most, 'example3')}; its scrambled form by "
    f"{solvers(most, 'example3-scrambled')}.",
    alt="Test error of six methods against the number of environments, as drawn and scrambled.",
    budget=f"20 trials × {curve_seeds} seeds, {one_run}",
    headline=True,
)
report.download(
    curves,
    "environments",
    "Every trial and seed, for each number of environments.",
)

# %% [markdown]
# With ten environments, does some method other than AND-mask solve both forms? Each of the five
# candidates is a chance to pass by luck, so `judge_any` widens their intervals to allow for that.

# %%
both_forms = ["example3", "example3-scrambled"]
last = {name: [error(most, form, name) for form in both_forms] for name in rivals}
others = [name for name in rivals if name != "and-mask"]
found = judge_any([last[name] for name in others], high=SOLVED)

# %% tags=["remove-input"]
worse = {name: max(pair, key=lambda e: e.value) for name, pair in last.items()}
leader = min(others, key=lambda name: worse[name].value)
report.claim(
    "beyond/more-environments",
    statement="With enough environments another method solves Example 3, rotated or not.",
    printed="a method that does not count signs solves both forms",
    measured=f"with 10 environments, the worse of the two errors is {worse[leader]:.3f} "
    f"for {report.label(leader)} and {worse['and-mask']:.3f} for AND-mask",
    criterion="Some other method is within 0.02 of the best invariant error on both forms.",
    **vars(found.given(found.holds or board_steps >= 5000)),
)

# %% [markdown]
# More environments also bring AND-mask a risk that it did not have with three. There, every $\tau$ in the
# search demanded a unanimous vote. With more voters, a low $\tau$ accepts a mere majority and lets some
# spurious features through, and validation error can reward exactly that.
#
# ## Which method to try when
#
# This advice sums up the [full-size run](../book/full-protocol.md). It comes from linear problems with ten
# features, so take it as a place to start.
#
# - **Always try ERM first**, well tuned and on standardised features. It already solves Example 2
#   as drawn.
# - **If each column has a meaning, and the spurious ones change sign** between environments, try
#   AND-mask. It needs only a few environments.
# - **If the columns are mixtures**, and there are more environments than spurious directions, try
#   ISR-Mean and then IRMv1. Neither objective depends on the axes. With fewer environments, no method
#   here solved the scrambled Example 3, so collect more.
# - **If the spurious features change only in strength**, their signs agree, and a mask does little. Try
#   V-REx or IGA ([an example](spurious-correlations.py)).
# - **In a regression whose noise differs between environments**, try IRMv1. Unlike V-REx and GroupDRO,
#   it does not push the environments' risks together.
#
# Whichever you use, validation on the training environments favours the shortcut. If you can spare a
# whole environment, [select on that instead](your-method.py).
#
# ## Exercises
#
# ```{exercise}
# :label: ex-stress-tests-1
# Run AND-mask (Aubin et al.) on Example 2 with twenty *other* trials from the same ranges. Does the
# published error stand?
# ```

# %% tags=["solution"]
redrawn = sweep("example2", "and-mask-aubin", seeds=2, **theirs | {"search": "aubin"})
replayed = both.query("problem == 'example2' and method == 'and-mask-aubin'").iloc[0]
report.say(
    f"Their trials give {replayed['test_error']:.2f} (published: {replayed['test_error_mean']:.2f} ± "
    f"{replayed['test_error_sd_theirs']:.2f}). The other twenty give "
    f"{summary(redrawn)['test_error'].item():.2f}. A ± over data seeds says nothing about the luck "
    "of the search."
)

# %% [markdown]
# ```{exercise}
# :label: ex-stress-tests-2
# On the scrambled Example 3, do thirty environments rescue AND-mask? Count the weights on which all
# their gradients agree at the start.
# ```

# %% tags=["solution"]
from invlab.methods import ANDMask

many = Example3(n_envs=30, samples=board_samples, scrambled=True).sample(0)
fit = ANDMask(tau=1).fit(many.train, steps=1, record=[0])
moved = (fit.weights != fit.history[0].weights)[:-1].sum().item()
report.say(
    f"They agree on {moved} of the 10 weights. Every feature has a spurious part whose sign varies. So "
    "as environments are added, a unanimous vote comes to mask *everything*, the invariant signal "
    "included."
)
