# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # When signs agree by chance (Proposition 2)
#
# The [last chapter](mask-probabilities.py) proved that AND-mask blocks a spurious feature of
# Example 3 most of the time. Yet {cite:t}`aubin2021` ran it on that very problem, and found that it
# fails badly. Both are right, and {cite:t}`debartolomeis2022`, the unit-tests paper, explain why.
#
# The theorem was about *one* spurious feature, and the benchmark has five. AND-mask has to block
# them all, while one lucky feature can be enough to spoil the model. We count how often that
# happens, and then test whether the count really tells which runs will fail.
#
# The first four parameters describe a problem of your choice, and start at the benchmark's sizes.
# The verdicts are about the paper's own setting, whatever values you choose.

# %% tags=["parameters"]
# fmt: off
n_envs: int = 3  # Environments {min: 2, max: 12}
dim_spu: int = 5  # Spurious features {min: 1, max: 30}
dim_inv: int = 5  # Invariant features {min: 1, max: 30}
tau: float = 1.0  # Agreement τ that a weight needs in order to move {min: 0.01, max: 1}
most_envs: int = 6  # Train on 2 up to this many environments {min: 3, max: 20, paper: 10}
datasets: int = 50  # Data sets for each number of environments {min: 20, max: 1000, paper: 200}
rows: int = 200  # Rows in each environment {min: 100, max: 10000, paper: 500}
steps: int = 600  # Steps of Adam {min: 500, max: 10000}
draws: int = 20000  # Simulated problems {min: 1000, max: 500000, paper: 200000}
# fmt: on

# %%
import itertools
from fractions import Fraction
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
import torch
from scipy.stats import norm

from invlab import report, theory
from invlab.engine import Linear
from invlab.functional import agreement
from invlab.methods import ANDMask
from invlab.problems.unit_tests import Example3
from invlab.report import diagrams, sliders
from invlab.theory import sign_consistency_probability

report.setup()
rng = np.random.default_rng(0)

# %% tags=["hide-input"]
sliders.explore(
    lambda n, d: {
        "some feature": sign_consistency_probability(n, d),
        "a given feature": sign_consistency_probability(n, 1),
    },
    across=sliders.Axis("environments", 1, 14, 1, initial=n_envs),
    family=sliders.Axis("spurious features", 1, 100, 1, initial=dim_spu),
    y_label="Pr(one sign in every environment)",
    y_range=(-0.02, 1.02),
    caption="Where we are going: the chance that a spurious feature points the same way in every "
    "environment. Doubling the number of features moves the curve about one environment to the right.",
    alt="Two curves fall from 1 to 0 as environments are added; the one for some feature falls later.",
)

# %% [markdown]
# ## One draw of the benchmark
#
# In Example 3, spurious feature $j$ has mean $\mu_{e,j}$ in class 0 of environment $e$, and
# $-\mu_{e,j}$ in class 1. So a draw of the problem is a table of means, with a row for each of the
# $n_\text{env}$ environments and a column for each of the $d_\text{spu}$ spurious features. Every
# entry is an independent draw from $\mathcal{N}(0, 1)$. The $d_\text{inv}$ invariant features have
# the mean $\pm\mu_\text{inv} = \pm 0.1$ in every environment, and all features have noise of
# standard deviation $0.1$.
#
# Call a spurious feature *sign-consistent* if its column has one sign from top to bottom. Such a
# feature tells the same story in every training environment, such as "class 0 is where I am
# negative". Nothing makes it do so. It is an accident of the draw, and the next environment may
# well disagree.


# %%
def consistent(means):
    """Which features keep their sign. The last axes are environments and features."""
    positive = np.asarray(means) > 0
    return positive.all(-2) | ~positive.any(-2)


means = np.array(Example3(n_envs=n_envs, dim_spu=dim_spu).parameters(seed=0))
lucky = consistent(means)

# %% tags=["hide-input"]
heights = [0.7, 1.2 + 0.2 * n_envs]
fig, (top, ax) = plt.subplots(
    2, figsize=(6, sum(heights) + 0.7), height_ratios=heights
)
inv, spu = r"$x_\mathrm{inv}$", r"$x_{\mathrm{spu},j}$"
diagrams.causal(
    {inv: (0, 0), "$y$": (1, 0), spu: (2, 0)},
    [("$y$", inv, r"$\pm\mu_\mathrm{inv}$")],
    changing=[("$y$", spu, r"$\pm\mu_{e,j}$")],
    ax=top,
)
entries = (
    np.char.mod("%+.2f", means) if dim_spu <= 10 else np.where(means > 0, "+", "−")
)
signs = pd.DataFrame(np.sign(means), range(1, n_envs + 1), range(1, dim_spu + 1))
look = {"cmap": ["#f6d3b8", "#bfdcef"], "center": 0, "linewidths": 1, "cbar": False}
sns.heatmap(
    signs,
    xticklabels=1 + dim_spu // 16,
    annot=entries,
    fmt="",
    vmin=-1,
    vmax=1,
    ax=ax,
    **look,
)
for j in np.flatnonzero(lucky):
    ax.add_patch(plt.Rectangle((j, 0), 1, n_envs, fill=False, lw=2.5, clip_on=False))
ax.set(xlabel="spurious feature, $j$", ylabel="environment, $e$")
ax.tick_params(length=0, labelrotation=0)
report.figure(
    fig,
    "Each spurious feature has its own dashed arrow, whose strength is drawn afresh in every "
    "environment. Below is one draw of those strengths, blue where positive. Sign-consistent features "
    f"are boxed; this draw has {lucky.sum() or 'none'}.",
    alt="A diagram with arrows from the label to the features, above a grid of positive and negative "
    "means. Any column of a single colour has a box around it.",
)

# %% [markdown]
# ## Proposition 2: some feature is likely to keep its sign
#
# Only the signs matter, and each is a fair coin. With the benchmark's three environments, a column
# is one of eight equally likely patterns:
#
# $$
# \begin{array}{cccccccc}
# \boxed{+} & + & + & + & - & - & - & \boxed{-} \\
# \boxed{+} & + & - & - & + & + & - & \boxed{-} \\
# \boxed{+} & - & + & - & + & - & + & \boxed{-}
# \end{array}
# $$
#
# Two of them are constant, so a given feature is sign-consistent one time in four. We want the
# chance that *at least one* of five features is. We cannot add the five chances, since that would
# count a draw with two such features twice. It is easier to ask that *none* is: each of five
# independent columns must then be mixed, which has probability $(3/4)^5$. So the answer is
#
# $$
# 1 - (3/4)^5 = 781/1024 \approx 0.76 .
# $$
#
# A risk of one in four for each feature has become three in four for the problem. The same three
# steps work at any size.
#
# ```{prf:proposition} Some feature is likely to keep its sign
# :label: sign-consistency-probability
# :nonumber:
#
# *Proposition 2 of the unit-tests paper.*
# At least one of the $d_\text{spu}$ spurious features is sign-consistent with probability
#
# $$
# p = 1 - \big(1 - 2^{\,1 - n_\text{env}}\big)^{d_\text{spu}} .
# $$
# ```
#
# ```{admonition} Proof
# :class: dropdown
#
# The signs of one feature are $n_\text{env}$ independent fair coins. Two of the $2^{n_\text{env}}$
# outcomes are constant, so the feature is sign-consistent with probability $2^{1 - n_\text{env}}$.
# Features are independent, so none is with probability
# $(1 - 2^{1 - n_\text{env}})^{d_\text{spu}}$. Take the complement. $\square$
# ```
#
# The formula describes a race. The expected number of sign-consistent features is
# $d_\text{spu}\, 2^{1 - n_\text{env}}$, and $p$ is close to that number when it is small. Doubling
# the features doubles it, and one more environment halves it. So the number of environments that we
# need grows only like $\log_2 d_\text{spu}$. That is good news in the long run, but three are too
# few.
#
# We check the formula in two independent ways. For small sizes, the benchmark's among them, we list
# every table of signs and count, in exact fractions.


# %%
def count(n, d):
    """The share of all n-by-d tables of signs that have a constant column."""
    tables = np.reshape(list(itertools.product((-1, 1), repeat=n * d)), (-1, n, d))
    return Fraction(int(consistent(tables).any(-1).sum()), len(tables))


small = [(n, d) for n in range(1, 6) for d in range(1, 6) if n * d <= 15]
counts = {size: count(*size) for size in small}
matches = sum(counts[size] == sign_consistency_probability(*size) for size in small)

# %% tags=["remove-input"]
report.claim(
    "unit-tests/proposition-2/formula",
    statement="Some spurious feature is sign-consistent with probability 1 − (1 − 2^(1 − n_env))^d_spu.",
    printed="That formula",
    measured=f"{counts[3, 5]} of all sign patterns at 3 environments and 5 features. The count equals "
    f"the formula at {matches} of {len(counts)} sizes",
    criterion="The count equals the formula at every size",
    holds=matches == len(counts),
)

# %% [markdown]
# For larger sizes there are too many tables to list, so we draw Gaussian means as the benchmark
# does.

# %%
sizes, dims = range(2, max(10, n_envs) + 1), sorted({1, 5, 20, dim_spu})
drawn = rng.standard_normal((draws, max(sizes), max(dims)), dtype=np.float32)
shares = pd.DataFrame(
    {
        "environments": n,
        "features": d,
        "formula": sign_consistency_probability(n, d),
        "simulated": consistent(drawn[:, :n, :d]).any(-1).mean(),
    }
    for n in sizes
    for d in dims
)

# %% tags=["hide-input"]
fig, ax = plt.subplots(figsize=(6, 3.4))
named = shares.assign(features=shares.features.map(r"$d_\mathrm{{spu}} = {}$".format))
common = {"data": named, "x": "environments", "hue": "features", "ax": ax}
sns.lineplot(y="formula", **common)
sns.scatterplot(y="simulated", legend=False, **common)
ax.plot(3, 0.97, "kx", label=r"printed for $d_\mathrm{spu} = 5$")
ax.set(ylabel="Pr(some feature is sign-consistent)")
ax.legend()
report.figure(
    fig,
    f"Simulation (dots) is within {abs(shares.simulated - shares.formula).max():.3f} of the formula "
    "(lines). The cross is the value that the paper quotes for three environments and five features. "
    "It is the formula's value for two environments.",
    alt="Falling curves with dots on them, and a cross above the curve for five features at three "
    "environments.",
    budget=f"{draws:,} simulated problems",
)
simulated = shares.query("environments == 3 and features == 5").simulated.item()
report.claim(
    "unit-tests/proposition-2/value",
    statement="With 3 environments and 5 spurious features, that probability is about 0.97.",
    printed="0.97",
    measured=f"{counts[3, 5]} = {float(counts[3, 5]):.4f}; simulated {simulated:.4f}. With 2 "
    f"environments it is {sign_consistency_probability(2, 5):.4f}",
    criterion="The formula's value rounds to 0.97. Repair: the count equals 1 − (3/4)⁵",
    holds=theory.counterexample(
        "unit-tests/proposition-2/value", theory.Vote(n_envs=3, dim_inv=5, dim_spu=5)
    ),
    repair_holds=counts[3, 5] == 1 - Fraction(3, 4) ** 5,
    erratum="erratum-value",
)

# %% [markdown]
# The [paper's point stands](#erratum-value), since most draws of the benchmark do contain such a
# feature. But nearly a quarter do not, and on those AND-mask ought to succeed. That is a prediction
# we can test.
#
# ## From signs to failures
#
# Three steps lead from a column of signs to a test error.
#
# **A sign-consistent feature wins the vote.** AND-mask moves a weight only if the *agreement*, the
# size of the mean sign of the environments' gradients, is at least $\tau$. By [Lemma
# A.1](mask-probabilities.py), with unlimited rows and a spurious weight of zero, environment $e$
# has a gradient of $\mu_{e,j}$ times a positive number. Nothing in that calculation depends on the
# number of features. So from a start at zero and under unanimity ($\tau = 1$), exactly the
# sign-consistent features get through.
#
# The paper tunes $\tau$ between $0.4$ and $0.8$, which may seem to be another case. It is not.
# Three environments vote either three to none or two to one, so [any $\tau$ above $1/3$ means
# unanimity](#erratum-tau). Here are the agreements of all eight votes.

# %%
ballots = torch.tensor(list(itertools.product((-1.0, 1.0), repeat=3))).T
levels = agreement(ballots).unique()

# %% tags=["remove-input"]
report.claim(
    "beyond/three-environments",
    statement="With three environments, every τ in Table 1's range of 0.4 to 0.8 gives the same mask.",
    printed="Three non-zero votes have an agreement of 1/3 or 1",
    measured=f"The 8 possible votes have agreements of {' and '.join(f'{a:.3f}' for a in levels)}",
    criterion="No agreement lies between 0.4 and 0.8, and there is one on each side",
    holds=levels.min() < 0.4
    and levels.max() > 0.8
    and not any(0.4 <= a <= 0.8 for a in levels),
    erratum="erratum-tau",
)

# %% [markdown]
# **Once through, it is hard to resist.** A typical $\mu_{e,j}$ is several times the noise, so one
# such feature can separate the training classes almost perfectly. Each invariant feature is only as
# large as the noise, and the benchmark has just five of them.
#
# **At test time it is loud noise.** The test set shuffles the spurious features between the rows.
# They keep their size and lose their link to the label, so a model that relies on them alone has
# error $1/2$. A model that ignores them does best to add up the five invariant features. That sum
# has mean $\pm 0.5$ and standard deviation $0.1\sqrt5$, so its sign is wrong with probability
# $\Phi_\mathcal{N}(-\sqrt5) \approx 0.013$. Here $\Phi_\mathcal{N}$ is the standard normal
# distribution function.
#
# If a feature that gets through takes over completely, the mean test error is therefore
#
# $$
# p \cdot \tfrac12 + (1 - p) \cdot 0.013 .
# $$
#
# ### The experiment
#
# We train the library's `ANDMask` from zero weights, as the theory assumes, with one fixed setting
# and no search. For each data set we record the test error, and whether the signs of the means
# alone would let some spurious feature through.


# %%
@cache
def experiment(n_envs, dim_inv, dim_spu, tau):
    problem = Example3(n_envs=n_envs, dim_inv=dim_inv, dim_spu=dim_spu, samples=rows)
    splits = [problem.sample(seed) for seed in range(datasets)]
    method = ANDMask(tau=tau, lr=0.01, decay=1e-4)
    fit = method.fit([s.train for s in splits], steps=steps, model=Linear(zeros=True))
    error = fit.error([s.test for s in splits])[:, 0]

    signs = np.sign([problem.parameters(seed) for seed in range(datasets)])
    through = (abs(signs.mean(1)) >= tau).any(1)  # At τ = 1: sign-consistent.
    found = {"seed": range(datasets), "through": through, "error": error}
    return pd.DataFrame({"environments": n_envs, **found})


# %% [markdown]
# We run it under unanimity, with the benchmark's five features of each kind and a growing number of
# environments. A run *fails* if its test error is above $0.1$. For comparison we load the errors
# that {cite:t}`aubin2021` published.

# %%
span = range(2, most_envs + 1)
runs = pd.concat([experiment(n, 5, 5, 1.0) for n in span], ignore_index=True)
runs["failed"] = ~(runs.error <= 0.1)
with_one, without = runs[runs.through], runs[~runs.through]

aubin = report.printed("aubin-2021").query("problem == 'example3'")
aubin = aubin[aubin.method == "and-mask"].set_index("n_envs").test_error_mean


def predicted(n):
    p = sign_consistency_probability(n, 5)
    return p / 2 + (1 - p) * norm.cdf(-np.sqrt(5))


# %% tags=["hide-input"]
budget = f"{datasets} data sets at each size, {rows:,} rows an environment, {steps:,} steps"
kinds = {True: "a sign-consistent feature", False: "no such feature"}
fig, ax = plt.subplots(figsize=(6.2, 4))
sns.scatterplot(
    x=runs.environments + rng.uniform(-0.25, 0.25, len(runs)),
    y=runs.error,
    hue=(kind := runs.through.map(kinds).rename(None)),
    style=kind,
    palette={kinds[True]: report.PALETTE[1], kinds[False]: report.PALETTE[0]},
    s=18,
    alpha=0.7,
    ax=ax,
)
found = runs.groupby("environments").mean()
ax.plot(span, [predicted(n) for n in span], "k", lw=1.2, label="predicted mean")
ax.plot(found.error, "kD", label="measured mean")
ax.plot(aubin.reindex(span), "ks", mfc="none", label="Aubin et al.'s mean")
ax.set(ylabel="test error", xticks=span)
ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
report.figure(
    fig,
    f"Each small mark is one data set. AND-mask's mean test error is {with_one.error.mean():.3f} on "
    f"those with a sign-consistent feature, and {without.error.mean():.3f} on the others. More "
    "environments make the first kind rarer.",
    alt="Test errors spread up to 0.5 for data sets with a sign-consistent feature, and are near 0 "
    "for the others. Their mean falls with the predicted curve as environments are added.",
    budget=budget,
    headline=True,
)
summary = {
    "p": [sign_consistency_probability(n, 5) for n in span],
    "have one": found.through,
    "failed": found.failed,
    "predicted": [predicted(n) for n in span],
    "ours": found.error,
    "Aubin et al.": aubin.reindex(span),
}
report.table(
    pd.DataFrame(summary, index=list(span)),
    "By the number of environments: Proposition 2's p, the share of our data sets that have a "
    "sign-consistent feature, the share on which AND-mask failed, and three mean test errors. Aubin et al. "
    "tuned their own variant of AND-mask, on 50 other data sets.",
    budget=budget,
    digits=2,
)
report.download(
    runs, "runs", "The test error on every data set, and what its signs predict."
)
gap = max(abs(predicted(n) - error) for n, error in aubin.items())
report.claim(
    "unit-tests/proposition-2/failures",
    statement="Sign-consistent features explain AND-mask's failures on Example 3.",
    printed="The explanation, which Table 1 supports by removing such features",
    measured=f"It fails on {with_one.failed.sum()} of the {len(with_one)} data sets that have one, and "
    f"on {without.failed.sum()} of the {len(without)} that do not. The predicted error is within "
    f"{gap:.3f} of Aubin et al.'s for {aubin.index.min()} to {aubin.index.max()} environments",
    criterion="From zero weights, it fails on at least 90% of the data sets that have one, and on at "
    "most 10% of the others",
    holds=with_one.failed.mean() >= 0.9 and without.failed.mean() <= 0.1,
    decisive=min(len(with_one), len(without)) >= 100 and rows >= 200 and steps >= 600,
)

# %% tags=["remove-input"]
report.say(
    "The signs say *whether* a feature gets through, and not *how much harm* it does. Our runs with a "
    f"sign-consistent feature have errors from {with_one.error.min():.2f} to "
    f"{with_one.error.max():.2f}, where the prediction assumes $1/2$. They learn the invariant weights "
    "too, and the balance depends on the strength of the spurious feature and on the training "
    "settings. So the predicted curve is only a rough guide."
)

# %% [markdown]
# ## Other thresholds and sizes
#
# Below $\tau = 1$, a feature may get through despite a few dissenting environments. Its chance is
# then the $q(n_\text{env}, \tau)$ of [Theorem 4.1](mask-probabilities.py), of which
# $2^{1 - n_\text{env}}$ is the unanimous case. The features are still independent, so some feature
# gets through with probability
#
# $$
# 1 - \big(1 - q(n_\text{env}, \tau)\big)^{d_\text{spu}} .
# $$
#
# The invariant features have no say in this. Their number sets the error that a successful run can
# reach, $\Phi_\mathcal{N}(-\sqrt{d_\text{inv}})$. It also affects the harm, since enough faint
# features together can outweigh one loud one. Here are both predictions, and the experiment, at
# this chapter's parameters.

# %%
chance = 1 - (1 - theory.mask_pass_probability(n_envs, tau)) ** dim_spu
best = norm.cdf(-np.sqrt(dim_inv))
mine = experiment(n_envs, dim_inv, dim_spu, tau)

# %% tags=["hide-input"]
names = {True: "some feature gets through", False: "none does"}
groups = mine.groupby("through").error.agg(["size", "mean"]).reindex(names)
groups["size"] = groups["size"].fillna(0).astype(int)
report.table(
    groups.rename(index=names).set_axis(["data sets", "mean test error"], axis=1),
    f"With {n_envs} environments, τ = {tau:g}, and {dim_inv} invariant "
    f"and {dim_spu} spurious features, the signs let some feature through with probability {chance:.3f}: in "
    f"{chance * datasets:.1f} of {datasets} data sets, on average. The invariant features alone allow "
    f"an error of {best:.3f}.",
    budget=f"{rows:,} rows an environment, {steps:,} steps",
)

# %% [markdown]
# ## What it does not explain
#
# The proposition is about signs, so it speaks only of methods that look at signs. A sign-consistent
# feature is still not invariant: the *size* of its mean differs between environments, and a method
# that compares sizes could notice. Nor does removing sign consistency rescue the other methods, as
# [the next chapter](small-margin.py) shows.
#
# ## Exercises
#
# ```{exercise}
# :label: ex-sign-consistency-1
#
# How many environments bring $p$ below $0.05$ with 5 spurious features? With 1,000? With a million?
# ```

# %% tags=["solution"]
five, thousand, million = (
    next(n for n in itertools.count(1) if sign_consistency_probability(n, d) < 0.05)
    for d in (5, 1000, 10**6)
)
report.say(
    f"They need {five}, {thousand} and {million}. Each further environment pays for twice as many "
    "features, so ten more pay for a thousand times as many."
)

# %% [markdown]
# ```{exercise}
# :label: ex-sign-consistency-2
#
# With ten environments and five spurious features, which thresholds tolerate one dissenting
# environment, and which two? How likely is some feature to get through then?
# ```

# %% tags=["solution"]
none, one, two = (
    1 - (1 - theory.mask_pass_probability(10, threshold)) ** 5
    for threshold in (1, 0.8, 0.6)
)
report.say(
    "A vote of nine to one has an agreement of $0.8$, and one of eight to two has $0.6$. At those "
    f"thresholds the chance is {one:.3f} and {two:.3f}, against {none:.3f} under unanimity. "
    "Tolerating even one dissenting environment is expensive."
)
