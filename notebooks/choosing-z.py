# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Choosing Z (Table 3, Figure 2)
#
# ZIN must be given an auxiliary variable $Z$ from which to infer the environments. It is tempting to
# give it everything at hand, features and label included. Is more information always better?
#
# It is not. {cite:t}`lin2022` try five choices on one [spatial problem](time-and-space.py). Each row has a
# place $r = (r_1, r_2)$ in a square. Its invariant sign agrees with the label with probability 0.8
# everywhere. Its spurious sign agrees with probability 0.999 in the lower half of the square, and 0.8 in the
# upper half. So only the height $r_2$ matters. We first work out what the theory predicts for each choice
# of $Z$, and then train.

# %% tags=["parameters"]
# fmt: off
seeds: int = 2  # Data seeds {min: 2, max: 50, paper: 6}
steps: int = 1500  # Training steps; fewer than the authors' 10,000 are made longer in proportion {min: 1000, max: 20000, paper: 10000}
ks: list[int] = [2, 4, 8]  # Values of K to compare {min: 2, max: 32, paper: [2, 3, 4, 6, 8]}
# fmt: on

# %% [markdown]
# The exact results come from `invlab.theory`, and the experiments from `sweep`.

# %%
import warnings
from dataclasses import replace
from functools import partial
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
import torch

from invlab import report, sweep
from invlab.methods import ERM, ZIN, CollapseWarning, GradientZIN
from invlab.problems.time_space import TimeSpace
from invlab.report import diagrams, plots
from invlab.report.evidence import Estimate, Finding, judge
from invlab.theory import FiniteModel, agree, analyse

report.setup()
# Most choices of Z are meant to fail, and the tables will show it.
warnings.simplefilter("ignore", CollapseWarning)
ks = sorted(set(report.as_list(ks, int)))

# %% tags=["hide-input"]
inv, spu = r"$x_\mathrm{inv}$", r"$x_\mathrm{spu}$"
ax = diagrams.causal(
    {inv: (0, 0), "$y$": (1, 0), spu: (2, 0), "$r_1$": (1, 1), "$r_2$": (2, 1)},
    [(inv, "$y$", "0.8")],
    changing=[("$y$", spu, "0.999 or 0.8"), ("$r_2$", spu)],
)
report.figure(
    ax.figure,
    "The candidates for Z. The height r₂ decides how closely the spurious features follow the label "
    "(dashed). The other coordinate, r₁, affects nothing.",
    alt="A causal diagram. The invariant features point to the label. The label and r2 point to the "
    "spurious features. r1 has no arrows.",
)

# %% [markdown]
# ## Conditions 1 and 2: what the theory predicts
#
# ZIN drops a feature if some split of the rows by $Z$ makes it look unstable. That is the right thing to
# do only if it happens to every spurious feature, and to no invariant one. So the
# [theory](identifiability.py) asks two things of $Z$.
#
# 1. Given an invariant feature, $Z$ must tell nothing more about the label. Otherwise some split by
#    $Z$ makes that feature look unstable.
# 2. Given a spurious feature, $Z$ must tell something more about the label. Otherwise no split by $Z$
#    exposes it.
#
# "Tells more" has an exact measure, the fall in [conditional entropy](../book/notation.md#conditional-entropy).
# Write $H(S)$ for the entropy of the *label* given a set of features $S$, and $H(S \mid \rho)$ for the same when we
# also know which part of a split $\rho$ the row is in. The *penalty* of $S$ is the most that a split in two can lower it:
#
# $$P(S) = \max_\rho \big[H(S) - H(S \mid \rho)\big].$$
#
# Condition 1 asks that this be zero for an invariant feature, and Condition 2 that it be positive for a
# spurious one.
#
# To compute it exactly, we simplify the problem. We replace each block of features by its hidden sign, and
# each coordinate by the half of the square that it lies in. That leaves five bits: $r_1$, $r_2$, the two
# signs and the label. Their joint law is a small table, and a choice of $Z$ is a function that reveals some of
# the bits. `agree(a, b, p)` is $p$ if the two bits are equal, and $1 - p$ otherwise.


# %%
def table_for(reveal):
    """The problem as a finite table, in which Z is reveal(r1, r2, inv, spu, y)."""

    def law(z, inv, y, spu):
        return sum(
            agree(inv, y, 0.8) * agree(spu, y, (0.999, 0.8)[r2]) / 8
            for r1 in (0, 1)
            for r2 in (0, 1)
            if reveal(r1, r2, inv, spu, y) == z
        )

    values = sorted({reveal(*bits) for bits in np.ndindex(2, 2, 2, 2, 2)})
    return FiniteModel(law, invariant=["inv"], spurious=["spu"], values={"z": values})


# %% [markdown]
# Here are the paper's five choices, each with its bits packed into one number. $X$ stands for all the features.
# `analyse` tries every split of the values of $Z$, for every set of features.

# %%
reveals = {
    "r": lambda r1, r2, inv, spu, y: 2 * r1 + r2,
    "r1": lambda r1, r2, inv, spu, y: r1,
    "r2": lambda r1, r2, inv, spu, y: r2,
    "X": lambda r1, r2, inv, spu, y: 2 * inv + spu,
    "X, Y": lambda r1, r2, inv, spu, y: 4 * inv + 2 * spu + y,
}
theory = {z: analyse(table_for(reveal)) for z, reveal in reveals.items()}
holds = {
    z: [found.checks[f"Condition {i}"].holds for i in (1, 2)]
    for z, found in theory.items()
}


# %% tags=["hide-input"]
def winner(analysis):
    names = {0: "no feature", 2: "both"}
    return " or ".join(
        names.get(len(mask)) or mask[0] for mask in analysis.regimes[-1].winners
    )


lines = {
    z: [
        f"{'holds' if met else 'fails'} ({abs(float(found.scores[sign,].penalty)):.3f})"
        for sign, met in zip(("inv", "spu"), holds[z], strict=True)
    ]
    + [winner(found)]
    for z, found in theory.items()
}
report.table(
    pd.DataFrame(lines, ["Condition 1", "Condition 2", "Kept"]).T,
    "Each choice of Z on the finite table. In brackets are the exact penalties in nats: of the "
    "invariant sign (inv) under Condition 1, and of the spurious sign (spu) under Condition 2. The "
    "last column has the features that objective (2) keeps at a large λ.",
)

# %% [markdown]
# The choices fail for two opposite reasons.
#
# - The coordinate $r_1$ **knows too little**. It is independent of everything else, so no split on it changes
#   what any feature says about the label. No feature pays a penalty, and ZIN becomes ERM.
# - The features **know too much**. Split the rows by the spurious sign. In one part the label is mostly 1,
#   and in the other mostly 0, so the best prediction from the invariant sign differs between them. The
#   invariant feature now pays a penalty. The only set of features that pays none is the whole set, because a
#   split on $X$ tells it nothing new. Adding the label to $Z$ does not cure this.
#
# ## Table 3: five choices of Z
#
# We return to the full problem, with ten noisy features. `TimeSpace` takes the choice of $Z$ as a setting. We add
# one thing to it for the next section: a count of the environments that $\rho$ uses. A `sweep` records any
# measure whose name starts with `test_`.


# %%
class Spatial(TimeSpace):
    def measures(self, fit, splits):
        found = super().measures(fit, splits)
        if hasattr(fit, "environments"):
            sizes = fit.environments(splits.train.z).mean(2)  # (models, K)
            found["test_offered"] = torch.ones_like(sizes).sum(1)
            found["test_used"] = (sizes > 0.01).sum(1)
        return found


setting = {"p_spu": (0.999, 0.999, 0.8, 0.8), "p_inv": 0.8}
choices = {"r": "position", "r1": "r1", "r2": "r2", "X": "x", "X, Y": "xy"}
problems = {name: Spatial(**setting, z=z) for name, z in choices.items()}
ceiling = 100 * problems["r"].ceiling

# %% [markdown]
# ZIN (authors' code) trains with [the gradient penalty](time-and-space.py#from-objective-2-to-the-gradient-penalty)
# in place of objective (2). The authors take 10,000 steps at a learning rate of 0.005, and when we take fewer
# we raise the rate in proportion. ZIN (default) is [this library's own method](../book/default-zin.md), and no part of
# the reproduction. ERM ignores $Z$, so it runs once.

# %%
run = partial(sweep, search="published", seeds=seeds, steps=steps)
lr = 0.005 * 10_000 / steps
parts = [
    run(problems, GradientZIN(lr=lr)),
    run(problems, ZIN(), steps=300),
    run({"r": problems["r"]}, ERM(lr=lr, decay=0.002)),
]
rows = pd.concat(parts, ignore_index=True)


def in_per_cent(rows):
    mean, worst = 100 * rows.test_accuracy, 100 * rows.test_worst_accuracy
    return rows.assign(mean=mean, worst=worst)


runs = in_per_cent(rows)
means = runs.groupby(["method", "problem"])[["mean", "worst"]].mean()
erm = means.worst["erm", "r"]
printed = report.printed("zin-table-3").set_index("z")

# %% tags=["hide-input"]
budget = f"{seeds} seeds; {steps:,} steps; 300 for ZIN (default)"
both = ["zin-gradient", "zin"]
blocks = {"Printed": printed[["mean", "worst"]]}
blocks |= {report.label(name): means.loc[name] for name in both}
cells = {
    name: block["mean"].map("{:.1f} / ".format) + block["worst"].map("{:.1f}".format)
    for name, block in blocks.items()
}
report.table(
    pd.DataFrame(cells).loc[list(choices)],
    "Table 3: mean / worst test accuracy in per cent for each choice of Z. The invariant ceiling "
    f"is {ceiling:.1f}, and ERM's worst accuracy is {erm:.1f}.",
    budget=budget,
    headline=True,
)

fig, ax = plt.subplots(figsize=(6.2, 3.5))
style = {"order": list(choices), "dodge": True, "jitter": False, "alpha": 0.7}
shown = plots.by_method(runs[runs.method != "erm"])
sns.stripplot(**shown, x="problem", y="worst", **style, ax=ax)
ax.plot(np.arange(5) - 0.2, printed.worst, "_", color="black", ms=18, label="printed")
ax.axhline(ceiling, color="black", ls=":", label="ceiling")
ax.axhline(erm, color=report.color("erm"), ls="--", label="ERM")
ax.set_xticks(range(5), ["place r", "r₁ alone", "r₂ alone", "features X", "X and Y"])
ax.set(xlabel="auxiliary variable Z", ylabel="worst accuracy (%)", ylim=(0, 85))
ax.get_legend().remove()
fig.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=3)
short = ceiling - means.worst["zin-gradient"]
report.figure(
    fig,
    "Accuracy in the worst test environment, one dot a seed; a dash is the paper's ZIN. The ceiling is the best that the "
    f"invariant features allow. ZIN (authors' code) is {short['r2']:.1f} points below it when Z is the "
    f"height r₂, {short['X']:.1f} when Z is the features, and {short['X, Y']:.1f} with the label too.",
    alt="A strip plot over five choices of Z. The dots for r and r2 lie just under the ceiling, and "
    "those for r1, X, and X with Y lie well below it.",
    budget=budget,
)
report.download(rows, "runs", "Every run of Table 3")

# %% [markdown]
# The paper's claim is that the two conditions predict success. So we ask for a worst accuracy within 5 points
# of the ceiling where both hold, and more than 10 points below it where one fails. `room` is by how much each
# choice meets its demand. The paper's table also ticks the conditions that each choice meets, and `ticks` says
# whether our exact calculation agrees.

# %%
authors = runs[runs.method == "zin-gradient"]
measured = {z: Estimate.of(authors.worst[authors.problem == z]) for z in choices}
room = [
    value - (ceiling - 5) if all(holds[z]) else Estimate(ceiling - 10) - value
    for z, value in measured.items()
]
ticks = all(
    holds[z] == [printed.condition_1[z], printed.condition_2[z]] for z in choices
)
full = steps == 10_000

# %% tags=["remove-input"]
report.claim(
    "zin/table-3",
    statement="ZIN (authors' code) removes the spurious features for the choices of Z that meet both "
    "conditions, and for no other of the five.",
    printed="worst "
    + "; ".join(f"{z}: {value:.1f}" for z, value in printed.worst.items()),
    measured="worst "
    + "; ".join(f"{z}: {value:.1f}" for z, value in measured.items()),
    criterion="The exact conditions match the printed ticks. Worst accuracy is within 5 points of "
    "the ceiling where both hold, and more than 10 points below it where one fails.",
    **vars(Finding(ticks) & judge(room, low=0).given(full)),
)
eiil = report.printed("zin-table-2").query("method == 'EIIL'").worst.iloc[5]
report.say(
    f"""Compare the last row of Table 3 with the theory. With $Z = (X, Y)$, objective (2) keeps every
feature, which would give ERM's worst accuracy of {erm:.1f}%. ZIN (authors' code) reaches
{measured["X, Y"].value:.1f}% here, and {printed.worst["X, Y"]:.1f}% in the paper. The theory need not
describe it, because its penalty is a different one. Under the gradient penalty, a $\\rho$ that sees the
label does best by separating the model's mistakes from its successes. That is what
[EIIL](time-and-space.py#eiil-from-scratch) does, and EIIL's printed worst accuracy in this setting is {eiil:.1f}%."""
)

# %% [markdown]
# ## Figure 2: how many environments?
#
# The number $K$ of inferred environments is the other choice left to the user. This problem has two
# distinct environments, so a larger $K$ has nothing more to find. The paper reads its Figure 2 as showing that
# $K$ matters little, and least from $K = 4$ up. For ZIN (default), $K$ is only an upper limit.
#
# We fix $Z = r$. Table 3 already has the runs at each method's default $K$, so we train only the others.

# %%
place = {"r": problems["r"]}
parts = [rows[(rows.problem == "r") & rows["method.k"].isin(ks)]]
for k in ks:
    if k != GradientZIN.k:
        parts.append(run(place, GradientZIN(lr=lr, k=k)))
    if k != ZIN.k:
        parts.append(run(place, ZIN(k=k), steps=300))
rows_by_k = pd.concat(parts, ignore_index=True)
by_k = in_per_cent(rows_by_k).assign(k=rows_by_k["method.k"].astype(int))

# %% tags=["hide-input"]
fig, axes = plt.subplots(1, 2, sharey=True, figsize=(6.2, 3))
for ax, score in zip(axes, ("mean", "worst"), strict=True):
    plots.curves(by_k, "k", score, ax, marker="o")
    ax.axhline(ceiling, color="black", ls=":", label="ceiling")
    ax.set(xlabel="inferred environments K", xticks=ks, title=f"{score} accuracy")
    ax.get_legend().remove()
axes[0].set_ylabel("test accuracy (%)")
fig.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
report.figure(
    fig,
    "Our version of the paper's Figure 2: accuracy against K with Z = r. A line is the mean over seeds, and its "
    f"band runs from the worst seed to the best. Note the scale: ERM's worst accuracy is {erm:.0f}%.",
    alt="Two panels of nearly flat lines against K, a little below the dotted ceiling.",
    budget=budget,
    headline=True,
)
report.download(rows_by_k, "by-k", "Every run of Figure 2")

# %% [markdown]
# A flat line is weak evidence by itself, since a few noisy runs often look flat. To confirm that an effect is
# small we must *rule out* a large one. So we compare every two values of $K$ on the same data, seed by seed, and ask
# that each interval lie within a fixed margin
# ([the general rule](../book/full-protocol.md#how-an-experiment-is-judged)). Over all $K$ the margin is
# 5 points, as for [Tables 1 and 2](time-and-space.py). From $K = 4$ up it is 1 point, which is less than
# the standard error of the authors' test set. We knew that six seeds had given a flat line when we
# fixed the margins.

# %%
grid = by_k[by_k.method == "zin-gradient"].pivot(index="seed", columns="k")


def changes(tried):
    return [
        Estimate.of(grid[score, b] - grid[score, a])
        for a, b in combinations(tried, 2)
        for score in ("mean", "worst")
    ]


large = [k for k in ks if k >= 4]
any_k = judge(changes(ks), -5, 5).given(full and 0 < len(large) < len(ks))
large_k = judge(changes(large), -1, 1).given(full and len(large) > 1)

# %% [markdown]
# A flat line would also result from a bug, if $K$ never reached the training. So the table also shows how many
# environments $\rho$ was offered, and what it did with them.

# %% tags=["hide-input"]
lines = {
    f"K = {k}": {
        "Offered": f"{grid['test_offered', k].mean():.0f}",
        "Used": f"{grid['test_used', k].mean():.1f}",
        "Worst": f"{grid['worst', k].mean():.2f}",
        "Change": f"{Estimate.of(grid['worst', k] - grid['worst', ks[0]]):+.2f}",
    }
    for k in ks
}
report.table(
    pd.DataFrame(lines).T,
    "ZIN (authors' code) against K, as means over seeds. An environment is used if it holds over 1% "
    "of the rows. The last columns are the worst accuracy, and its paired change from "
    f"K = {ks[0]} with a 95% interval.",
    budget=budget,
)

# %% tags=["remove-input"]
for id, statement, tried, found, margin, needs in (
    (
        "zin/figure-2",
        "The number of inferred environments has little effect.",
        ks,
        any_k,
        "5 percentage points",
        "a K below 4 and one from 4 up",
    ),
    (
        "zin/figure-2/large-k",
        "From four inferred environments up, their number hardly matters at all.",
        large,
        large_k,
        "1 percentage point",
        "two values of K from 4 up",
    ),
):
    farthest = max(
        changes(tried), key=lambda e: abs(e.value) + e.radius(), default=None
    )
    report.claim(
        id,
        statement=statement,
        printed="a plot, described as showing a small effect, especially for K ≥ 4",
        measured=f"K = {', '.join(map(str, tried))}; the change whose interval reaches "
        f"farthest is {farthest:+.2f}"
        if farthest
        else "fewer than two such values of K were tried",
        criterion="Between any two values tried, mean and worst accuracy change by at most "
        f"{margin}. Deciding takes the authors' 10,000 steps, and {needs}.",
        **vars(found),
    )

# %% [markdown]
# There is a reason to expect a small effect. The gradient penalty adds up one squared slope for
# each environment, and $\rho$ tries to make it large. Suppose that two environments have slopes $a$ and $b$ of
# the same sign. Merging them raises the penalty, since $(a+b)^2 > a^2 + b^2$. So the best partition has two
# environments, one for each sign, however many are on offer. $K$ changes only where the search for it starts.
#
# In practice, then, spend your care on $Z$ and not on $K$. Choose variables that describe *where or
# when* a row was collected, and leave out anything that the label could have caused.
#
# ## Exercises
#
# ```{exercise}
# :label: ex-choosing-z-1
#
# You are unsure which of six recorded variables matters. One is $r_2$ and five are pure noise. Is it
# safe to pass them all? Answer from the conditions, and then try it.
# ```


# %% tags=["solution"]
class Cluttered(TimeSpace):
    def sample(self, seed=0, *, oracle=False):
        splits = super().sample(seed, oracle=oracle)
        z = splits.train.z
        noise = torch.randn(len(z), 5, generator=torch.Generator().manual_seed(0))
        return replace(
            splits, train=replace(splits.train, z=torch.hstack([z, noise]))
        )


cluttered = Cluttered(**setting, z="r2")
first = in_per_cent(run(cluttered, GradientZIN(lr=lr))).worst.mean()
second = in_per_cent(run(cluttered, ZIN(), steps=300)).worst.mean()
report.say(
    f"""Independent noise changes neither condition, so in the population it is safe. On a finite
sample it gives $\\rho$ more ways to fit chance patterns. The worst accuracy goes from
{means.worst["zin-gradient", "r2"]:.1f}% to {first:.1f}% with ZIN (authors' code), and
from {means.worst["zin", "r2"]:.1f}% to {second:.1f}% with ZIN (default)."""
)

# %% [markdown]
# ```{exercise}
# :label: ex-choosing-z-2
#
# Now add the spurious sign to a good $Z$, so that $Z = (r_2, X_\text{spu})$. Which condition breaks,
# and what does objective (2) choose?
# ```

# %% tags=["solution"]
mixed = analyse(table_for(lambda r1, r2, inv, spu, y: 2 * r2 + spu))
pays = {mask: float(score.penalty) for mask, score in mixed.scores.items()}
report.say(
    f"""Condition 1 breaks. The invariant sign now pays {pays["inv",]:.3f} nats, while both signs
together pay {pays["inv", "spu"]:.3f} and the spurious one alone {pays["spu",]:.3f}. At a large
$\\lambda$ the choice is "{winner(mixed)}". One bad column spoils a good $Z$, because the adversary
is free to use it."""
)
