# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # When the environments agree by accident
#
# AND-mask [blocks a spurious feature](mask-probabilities.py) most of the time, yet
# {cite:t}`aubin2021` found that it fails badly on their Example 3. {cite:t}`debartolomeis2022`, the
# unit-tests paper, explain why. The benchmark has five spurious features and only three
# environments, and it takes just one feature that points the same way in all three to fool a method
# that looks at signs.

# %% tags=["parameters"]
# fmt: off
most_envs: int = 6  # Train on 2 up to this many environments {min: 3, max: 20, paper: 10}
datasets: int = 50  # Data sets for each number of environments {min: 20, max: 1000, paper: 200}
rows: int = 200  # Rows in each environment {min: 100, max: 10000, paper: 500}
steps: int = 600  # Steps of Adam {min: 500, max: 10000}
draws: int = 20000  # Simulated problems {min: 1000, max: 500000, paper: 200000}
# fmt: on

# %% tags=["hide-input"]
import itertools
from fractions import Fraction

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from scipy.special import ndtr

from invlab import report
from invlab.engine import Linear
from invlab.methods.masks import ANDMask, agreement
from invlab.problems.unit_tests import Example3
from invlab.report import sliders
from invlab.theory import (
    Vote,
    counterexample,
    mask_pass_probability,
    sign_consistency_probability,
)

report.setup()
rng = np.random.default_rng(0)

# %% tags=["hide-input"]
sliders.explore(
    lambda n, d: {
        "some feature": sign_consistency_probability(n, d),
        "a given feature": sign_consistency_probability(n, 1),
    },
    across=sliders.Axis("environments, n_env", 1, 14, 1, initial=3),
    family=sliders.Axis("spurious features, d_spu", 1, 100, 1, initial=5),
    y_label="Pr(one sign in every environment)",
    y_range=(-0.02, 1.02),
    caption="The chance that a spurious feature keeps its sign in every environment. Doubling the "
    "number of features moves the curve about one environment to the right.",
    alt="Two curves fall from 1 to 0 as environments are added; the one for some feature falls later.",
)

# %% [markdown]
# ## The proposition
#
# In Example 3, spurious feature $j$ has mean $\mu_{e,j}$ in class 0 of environment $e$, and
# $-\mu_{e,j}$ in class 1. All the $\mu_{e,j}$ are independent draws from $\mathcal{N}(0, 1)$. Call
# a feature *sign-consistent* if its $\mu_{e,j}$ has the same sign in every environment.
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
# Each feature tosses one coin per environment, and has its own small chance of a clean sweep. With
# many features, one of them gets lucky.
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
# We check the formula by listing every sign pattern for small sizes, the benchmark's among them,
# and by simulation for larger ones.


# %%
def consistent(means):
    """Whether some feature keeps its sign. The last two axes are environments and features."""
    positive = np.asarray(means) > 0
    return (positive.all(-2) | ~positive.any(-2)).any(-1)


def count(n, d):
    patterns = np.reshape(list(itertools.product((-1, 1), repeat=n * d)), (-1, n, d))
    return Fraction(int(consistent(patterns).sum()), len(patterns))


counts = {
    (n, d): count(n, d) for n in range(1, 6) for d in range(1, 6) if n * d <= 15
}

sizes, dims = range(2, 11), (1, 5, 20)
means = rng.standard_normal((draws, max(sizes), max(dims)), dtype=np.float32)
hits = {(n, d): int(consistent(means[:, :n, :d]).sum()) for n in sizes for d in dims}

# %% tags=["hide-input"]
fig, ax = plt.subplots()
for d, color in zip(dims, report.PALETTE, strict=False):
    exact = [sign_consistency_probability(n, d) for n in sizes]
    ax.plot(sizes, exact, color=color, label=rf"$d_\mathrm{{spu}} = {d}$")
    ax.plot(sizes, [hits[n, d] / draws for n in sizes], "o", ms=4, color=color)
ax.plot(3, 0.97, "kx", label=r"printed for $d_\mathrm{spu} = 5$")
ax.set(
    xlabel=r"environments, $n_\mathrm{env}$",
    ylabel="Pr(some feature is sign-consistent)",
)
ax.legend()
report.figure(
    fig,
    "Simulation (dots) agrees with the formula (lines). The value that the paper quotes for three "
    "environments and five features is the formula's value for two environments.",
    alt="Three falling curves with dots on them, and a cross above the middle curve at three "
    "environments.",
    budget=f"{draws:,} simulated problems",
)
counted = counts[3, 5]
matches = sum(
    share == sign_consistency_probability(*at) for at, share in counts.items()
)
report.claim(
    "unit-tests/proposition-2/formula",
    statement="Some spurious feature is sign-consistent with probability 1 − (1 − 2^(1 − n_env))^d_spu.",
    printed="That formula",
    measured=f"{counted} of all sign patterns at 3 environments and 5 features. The count equals the "
    f"formula at {matches} of {len(counts)} sizes",
    criterion="The count equals the formula at every size",
    holds=matches == len(counts),
)
report.claim(
    "unit-tests/proposition-2/value",
    statement="With 3 environments and 5 spurious features, that probability is about 0.97.",
    printed="0.97",
    measured=f"{counted} = {float(counted):.4f}; simulated {hits[3, 5] / draws:.4f}. With 2 "
    f"environments it is {sign_consistency_probability(2, 5):.4f}",
    criterion="The formula's value rounds to 0.97. Repair: the count equals 1 − (3/4)⁵",
    holds=counterexample(
        "unit-tests/proposition-2/value", Vote(n_envs=3, dim_inv=5, dim_spu=5)
    ),
    repair_holds=counted == 1 - Fraction(3, 4) ** 5,
    erratum="erratum-value",
)

# %% [markdown]
# By hand: a feature is sign-consistent in three environments one time in four, so
# $p = 1 - (3/4)^5 = 781/1024 \approx 0.76$. The [paper's point stands](#erratum-value), since most draws of the
# benchmark do contain such a feature. But nearly a quarter do not, and on those AND-mask ought to
# succeed. That is a prediction we can test.
#
# ## Does it predict AND-mask's failures?
#
# [As we saw](mask-probabilities.py), with unlimited rows and a spurious weight of zero, each
# environment votes with the sign of its $\mu_{e,j}$. That stays true with more features. So from a
# start at zero and under unanimity ($\tau = 1$), exactly the sign-consistent features get through.
# With the benchmark's three environments, [any $\tau$ above $1/3$](#erratum-tau)
# means unanimity.

# %% tags=["remove-input"]
ballots = torch.tensor(list(itertools.product((-1.0, 1.0), repeat=3))).T
levels = agreement(ballots).unique()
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
# The test set shuffles the spurious features between rows, so they become loud noise. A model that
# relies on them alone has error $1/2$. A model that uses only the five invariant features can reach
# $\Phi_\mathcal{N}(-\sqrt5) \approx 0.013$, where $\Phi_\mathcal{N}$ is the standard normal
# distribution function. If a feature that gets through takes over completely, the mean test error is
#
# $$
# p \cdot \tfrac12 + (1 - p) \cdot 0.013 .
# $$
#
# We train the library's AND-mask from zero weights, as the theory assumes, with one fixed setting
# and no search. We call a run a *failure* if its test error is above $0.1$.

# %%
runs, span = [], range(2, most_envs + 1)
for n in span:
    problem = Example3(n_envs=n, dim_inv=5, dim_spu=5, samples=rows)
    splits = [problem.sample(seed) for seed in range(datasets)]
    model = ANDMask(tau=1.0, lr=0.01, decay=1e-4).fit(
        [s.train for s in splits], steps=steps, model=Linear(zeros=True)
    )
    error = model.error([s.test for s in splits])[:, 0].numpy()
    fooled = consistent([problem.parameters(seed) for seed in range(datasets)])
    runs.append(pd.DataFrame({"n_envs": n, "error": error, "consistent": fooled}))
runs = pd.concat(runs, ignore_index=True)

# %% tags=["hide-input"]
budget = f"{datasets} data sets at each size, {rows:,} rows an environment, {steps:,} steps"
best = ndtr(-np.sqrt(5))
published = report.printed("aubin-2021").query(
    "problem == 'example3' and method == 'and-mask'"
)
published = published.set_index("n_envs")["test_error_mean"].sort_index()


def predicted(n):
    return best + sign_consistency_probability(n, 5) * (0.5 - best)


fig, ax = plt.subplots(figsize=(7, 3.8))
for flag, color, marker, name in ((True, 1, "x", "a"), (False, 2, ".", "no")):
    chosen = runs[runs.consistent == flag]
    places = chosen.n_envs + rng.uniform(-0.25, 0.25, len(chosen))
    style = {"color": report.PALETTE[color], "ms": 4, "alpha": 0.6}
    ax.plot(
        places,
        chosen.error,
        marker,
        label=f"run with {name} sign-consistent feature",
        **style,
    )
ax.plot(span, [predicted(n) for n in span], "k", lw=1.2, label="predicted mean")
ax.plot(runs.groupby("n_envs").error.mean(), "kD", label="measured mean")
ax.plot(
    published[published.index.isin(span)],
    "s",
    mfc="none",
    label="Aubin et al.'s mean",
)
ax.set(xlabel=r"environments, $n_\mathrm{env}$", ylabel="test error", xticks=span)
fig.legend(loc="outside upper center", ncols=2)
report.figure(
    fig,
    "AND-mask's mean test error is "
    f"{runs.error[runs.consistent].mean():.3f} on data sets with a sign-consistent feature, and "
    f"{runs.error[~runs.consistent].mean():.3f} on the others. The first kind becomes rare as "
    "environments are added.",
    alt="Test errors spread up to 0.5 for data sets with a sign-consistent feature, and are near 0 "
    "for the others. Their mean falls with the predicted curve as environments are added.",
    budget=budget,
    headline=True,
)

# %% tags=["hide-input"]
runs["failed"] = ~(runs.error <= 0.1)
grouped = runs.groupby("n_envs")
found = grouped.mean()
report.table(
    pd.DataFrame(
        {
            "environments": found.index,
            "p": [sign_consistency_probability(n, 5) for n in found.index],
            "consistent": found["consistent"],
            "failed": found["failed"],
            "predicted error": [predicted(n) for n in found.index],
            "our error": found["error"],
            "Aubin et al.": published.reindex(found.index),
        }
    ).reset_index(drop=True),
    "Proposition 2's p; the share of our data sets with a sign-consistent feature; the share on which "
    "AND-mask failed; and mean test errors. Aubin et al. tuned their own variant of AND-mask, on 50 "
    "other data sets.",
    budget=budget,
)
with_one, without = runs[runs.consistent], runs[~runs.consistent]
gap = max(abs(predicted(n) - error) for n, error in published.items())
report.claim(
    "unit-tests/proposition-2/failures",
    statement="Sign-consistent features explain AND-mask's failures on Example 3.",
    printed="The explanation, which Table 1 supports by removing such features",
    measured=f"It fails on {with_one.failed.sum()} of the {len(with_one)} data sets that have one, and "
    f"on {without.failed.sum()} of the {len(without)} that do not. The predicted error is within "
    f"{gap:.3f} of Aubin et al.'s for {published.index.min()} to {published.index.max()} environments",
    criterion="From zero weights, it fails on at least 90% of the data sets that have one, and on at "
    "most 10% of the others",
    holds=with_one.failed.mean() >= 0.9 and without.failed.mean() <= 0.1,
    decisive=min(len(with_one), len(without)) >= 100 and rows >= 200 and steps >= 600,
)

# %% tags=["remove-input"]
report.say(
    "The signs say *whether* a run fails better than *how badly*. Our runs with a sign-consistent "
    f"feature have a mean error of {with_one.error.mean():.2f}, where the prediction assumes $1/2$. "
    "They learn the invariant weights too, and the balance depends on the strength of the spurious "
    "feature and on the training settings. So the predicted curve is only a rough guide."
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
needed = [
    next(n for n in itertools.count(1) if sign_consistency_probability(n, d) < 0.05)
    for d in (5, 1000, 10**6)
]
report.say(
    "They need {}, {} and {}. ".format(*needed)
    + "For small $p$ we have $p \\approx d_\\text{spu}\\, 2^{1 - n_\\text{env}}$, so each further "
    "environment pays for twice as many features."
)

# %% [markdown]
# ```{exercise}
# :label: ex-sign-consistency-2
#
# Proposition 2 is the case $\tau = 1$. With ten environments and five spurious features, how likely
# is some feature to get through at $\tau = 1$, $0.8$ and $0.6$?
# ```

# %% tags=["solution"]
leaks = [1 - (1 - mask_pass_probability(10, tau)) ** 5 for tau in (1, 0.8, 0.6)]
report.say(
    "Replace $2^{1 - n_\\text{env}}$ by the chance $q(n_\\text{env}, \\tau)$ that one feature passes. "
    + "The answers are {:.3f}, {:.3f} and {:.3f}. ".format(*leaks)
    + "Tolerating even one dissenting environment is expensive."
)
