# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Cows and camels (Proposition 1, Figures 1 and 3)
#
# Most photos show cows on grass and camels on sand. A classifier can therefore score well by looking
# only at the background, and it will then fail on a cow at the beach {cite:p}`beery2018`.
# {cite:t}`aubin2021` reduced this story to ten numbers per photo, as the second of three *unit
# tests* for methods that claim to ignore such shortcuts. Every method failed it.
#
# The unit-tests paper {cite:p}`debartolomeis2022` replies that this test, Example 2, is not hard at
# all. With a larger learning rate even ERM passes, although ERM (empirical risk minimisation) is
# just ordinary training. We find out who is right, and then what a harder test would look like.

# %% tags=["parameters"]
# fmt: off
samples: int = 1000  # Rows in each environment {min: 200, max: 100000, paper: 10000}
steps: int = 10000  # Training steps {min: 100, max: 100000}
trials: int = 40  # Random hyperparameter settings for each method {min: 5, max: 1000, paper: 100}
seeds: int = 2  # Data seeds {min: 1, max: 50, paper: 5}
# fmt: on

# %% [markdown]
# We begin by drawing the problem once, and looking at it.

# %%
import numpy as np
import pandas as pd
import torch

from invlab import report
from invlab.problems.unit_tests import Example2

problem = Example2(samples=samples)
splits = problem.sample(seed=0)
train, test = splits.train, splits.test

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import seaborn as sns

from invlab.report import diagrams, plots

report.setup()
one_run = f"{samples:,} rows per environment, {steps:,} steps"
budget = f"{trials} trials × {seeds} seeds, {one_run}"

fig, axes = plt.subplots(1, 2, figsize=(6, 2.9), sharex=True, sharey=True)
for ax, data, title in zip(axes, (train, test), ("Training", "Test"), strict=True):
    some = data.thinned(200)
    kind, order = np.where(some.y == 1, "cow", "camel"), ["cow", "camel"]
    look = {"hue": kind, "hue_order": order, "style": kind, "style_order": order}
    x, y = some.x[:, [0, 5]].T.numpy()
    sns.scatterplot(x=x, y=y, **look, s=14, linewidth=0, legend=data is test, ax=ax)
    ax.set(title=title, xlabel="an animal feature", xticks=[-0.01, 0, 0.01])
axes[0].set_ylabel("a background feature")
sns.move_legend(axes[1], "center left", bbox_to_anchor=(0.95, 0.5), markerscale=1.6)
report.figure(
    fig,
    "The animal separates the classes, but note the axes: it is a hundred times fainter than the "
    "background. In the test rows, the background no longer follows the animal.",
    alt="Two scatter plots: in training nearly all cows are on grass; at test all four pairs occur.",
    budget="600 rows of each split",
)

# %% [markdown]
# ## Example 2: the problem
#
# Each row has an animal, $v = +1$ for a cow and $v = -1$ for a camel, and a background, $u = +1$ for
# grass and $u = -1$ for sand. The rows come from three *environments*, which we may think of as
# three countries. There the animal is a cow with probability 0.3, 0.5 and 0.7, and the background
# matches it ($u = v$) with probability 0.95, 0.97 and 0.99.
#
# The learner sees neither $v$ nor $u$. It sees five noisy copies of each:
#
# $$
# \begin{aligned}
# x_\text{inv} &= 0.01\,(v\mathbf 1 + \xi), \\
# x_\text{spu} &= u\mathbf 1 + \xi', \\
# y &= [\mathbf 1 \cdot x_\text{inv} > 0].
# \end{aligned}
# $$
#
# Here $\mathbf 1$ is a vector of five ones, the noises $\xi$ and $\xi'$ are Gaussian with variance 0.1,
# and the square bracket is 1 if what it holds is true and 0 otherwise. The animal's features are
# called *invariant*, because they decide the label by the same rule everywhere. The background's are
# *spurious*.

# %% tags=["hide-input"]
inv, spu = r"$x_\mathrm{inv}$", r"$x_\mathrm{spu}$"
ax = diagrams.causal(
    {"$v$": (0, 1), inv: (1.1, 1), "$y$": (2.2, 1), "$u$": (0, 0), spu: (1.1, 0)},
    [("$v$", inv, "× 0.01"), (inv, "$y$"), ("$u$", spu, "× 1")],
    changing=[("$v$", "$u$", "0.95 to 0.99")],
    hidden=["$v$", "$u$"],
)
report.figure(
    ax.figure,
    "How a row is made. Grey variables are not observed, and the dashed arrow changes with the "
    "environment. No arrow leads from the background to the label.",
    alt="The animal causes the invariant features, which cause the label. It also influences the "
    "background, which causes the spurious features.",
)

# %% [markdown]
# *Validation* rows, which serve to choose hyperparameters, are drawn like the training rows. In the
# *test* rows, $x_\text{spu}$ is shuffled among the rows of each environment, which cuts the dashed
# arrow. A model that relies on the background then gets close to half of them wrong.
#
# The paper [prints two symbols the wrong way round](#erratum-generator), and we follow its code. To
# check the result, we count how often the background's sign agrees with the label.
#
# Each check in this book ends in a box like the one below. *Printed* is what the paper says, *measured* is
# what this run found, and the *criterion* is the rule that turns the two into
# [a verdict](../book/scorecard.md). The verdict *stand-in* means that the run was too small to decide, or used
# substitute data. The scorecard also has the verdicts at the papers' full budgets.

# %%
on_grass = train.x[:, 5:].sum(1) > 0
matches = [(on_grass == train.y)[train.env == e].double().mean() for e in range(3)]

# %% tags=["remove-input"]
report.claim(
    "unit-tests/example-2",
    statement="In Example 2's training rows, the background nearly always matches the animal.",
    printed="Background probabilities of 0.95, 0.97 and 0.99",
    measured=", ".join(f"{share:.3f}" for share in matches),
    criterion="Each share is within 0.03 of the printed one.",
    holds=np.allclose(matches, [0.95, 0.97, 0.99], rtol=0, atol=0.03),
    decisive=samples >= 1000,
    erratum="erratum-generator",
)

# %% [markdown]
# ## The methods
#
# Every method here fits a linear score $f = w \cdot x + b$, and predicts "cow" where $f > 0$. Write
# $R_e$ for the mean logistic loss in environment $e$, called its *risk*, and $g_e$ for the gradient
# of that risk. A bar is a mean over the environments. The
# [reference](../book/methods.md) has each formula in full.
#
# - **ERM** minimises $\bar R$, and takes no other notice of the environments.
# - **IRMv1** {cite:p}`arjovsky2019` minimises $(1 - \lambda) \bar R + \lambda P$. The penalty $P$ is
#   large if some environment could lower its own risk by rescaling or shifting the score.
# - **IB-IRM** {cite:p}`ahuja2021` adds $\lambda_\text{IB}$ times the variance of the score. This
#   "bottleneck" favours the predictor that carries the least information about $x$.
# - **IGA** {cite:p}`koyama2020` adds $\lambda \sum_e \lVert g_e - \bar g \rVert^2$ to $\bar R$, so that
#   all environments come to ask for the same step.
# - **AND-mask** {cite:p}`parascandolo2020` lets each environment vote, with the sign of its gradient,
#   on which way each weight should move. A weight follows $\bar g$ only if the *agreement*
#   $a_j = \lvert \operatorname{mean}_e \operatorname{sign} g_{ej} \rvert$ reaches a threshold $\tau$.
# - The **Oracle** is ERM on training rows that are shuffled like the test rows. No real learner has
#   such rows. It shows how well one could do if the shortcut were absent.
#
# ## Proposition 1: in principle, ERM is enough
#
# The animal decides the label exactly, while the background is wrong on about 3% of the rows. So a
# learner that insists on getting *every* training row right has no use for the background. The
# paper's Proposition 1, which it calls informal, says that ERM, IRMv1, IB-IRM and AND-mask all solve
# Example 2. Here is a precise statement of our own, which gives it for ERM.
#
# ```{prf:proposition} A perfect linear classifier ignores the background
# :label: cows-and-camels-proposition
# :nonumber:
# In Example 2, a linear classifier with zero error on the training distribution has
# $w_\text{spu} = 0$ and $b = 0$, and $w_\text{inv}$ is a positive multiple of $\mathbf 1$. It is
# therefore right under every change to the distribution of $x_\text{spu}$.
# ```
#
# ```{admonition} Proof
# :class: dropdown
# The label is 1 exactly on the open half-space
# $\mathcal A = \{x : \mathbf 1 \cdot x_\text{inv} > 0\}$. A linear classifier predicts 1 on a set
# $\mathcal A'$ that is an open half-space, everything or nothing.
#
# Suppose that $\mathcal A' \ne \mathcal A$. Then the region where the two differ contains an open
# ball. The training distribution is a mixture of Gaussians with noise in all ten directions, so it
# gives every ball a positive probability, and the classifier has a positive error.
#
# Zero error thus forces $\mathcal A' = \mathcal A$. Two open half-spaces are equal only if their
# weights and biases are positive multiples of each other, which is the statement.
#
# The paper [instead cites a theorem](#erratum-separable) of {cite:t}`ahuja2021`,
# saying that the features are bounded and strictly separable. Gaussian features are not quite
# either, and the argument above needs neither.
# ```
#
# The other three methods become ERM when their penalty weights or their threshold are zero, so they
# can solve the problem too.
#
# The proposition concerns a perfect classifier on infinitely many rows. It does not say that
# training finds one. To see whether it can, we give each method its best chance: a large learning
# rate, no weight decay, and a mild penalty. We count a test error of at most 0.01 as zero.

# %%
from invlab.methods import ERM, IBIRM, ANDMask, IRMv1

SOLVED = 0.01
easy = {"lr": 0.1, "decay": 0}
mild = [
    ERM(**easy),
    IRMv1(lam=0.5, **easy),
    IBIRM(lam=0.5, gamma=0.1, **easy),
    ANDMask(tau=0.9, **easy),
]
fits = {method.name: method.fit(train, steps=steps) for method in mild}
reached = {name: fit.error(test).item() for name, fit in fits.items()}
long_enough = steps >= 10_000 and samples >= 1000  # A smaller run decides nothing.

# %% tags=["remove-input"]
report.claim(
    "unit-tests/proposition-1",
    statement="ERM, IRMv1, IB-IRM and AND-mask can each solve Example 2.",
    printed="all four solve it",
    measured="test error "
    + ", ".join(f"{report.label(m)} {e:.4f}" for m, e in reached.items()),
    criterion="Each has a test error of at most 0.01 with learning rate 0.1 and no decay. The "
    "penalties are on: λ = 0.5, a bottleneck weight of 0.1, and τ = 0.9.",
    holds=max(reached.values()) <= SOLVED,
    decisive=long_enough,
    erratum="erratum-separable",
)

# %% [markdown]
# ## In practice, the weights must grow very large
#
# Why, then, did every method fail the original test? Take a cow on sand. Ignoring the noise, each
# animal feature adds $0.01\,w_\text{inv}$ to its score, and each background feature takes
# $w_\text{spu}$ away. The row comes out right only if
#
# $$w_\text{inv} > 100\, w_\text{spu}.$$
#
# Early in training the background is by far the quickest way to lower the loss, so $w_\text{spu}$ soon
# grows to about a half. Then $w_\text{inv}$ must reach about fifty, and two things stand in its way.
#
# - **The learning rate.** The Adam optimiser {cite:p}`kingma2015` moves a weight by about one
#   learning rate per step, at most. At a rate of 0.001, ten thousand steps reach only 10. Plain
#   gradient descent is slower still, because a faint feature also has a faint gradient.
# - **Weight decay.** This is a penalty $\frac{\text{decay}}{2}\lVert w \rVert^2$, which is added to
#   the loss. For five weights of fifty, a decay of only $10^{-4}$ costs 0.6. That is several times
#   the loss of a model that uses the background alone.
#
# To see both effects, we train ERM on a grid of learning rates and decays, with each optimiser.
# A method that is given lists of hyperparameters trains one model for each entry, side by side.

# %%
from invlab.methods import PlainERM

rates, decays = np.logspace(-4, -1, 10), np.logspace(-7, -2, 11)
lr, decay = (axis.ravel() for axis in np.meshgrid(rates, decays))
maps = {}
for optimiser, method in {"Adam": ERM, "Plain gradient descent": PlainERM}.items():
    fit = method(lr=lr, decay=decay).fit(train, steps=steps)
    maps[optimiser] = fit.error(test).view(len(decays), len(rates)).numpy()

# %% tags=["hide-input"]
fig, axes = plt.subplots(1, 2, figsize=(6.4, 3.3), sharey=True)
for ax, (optimiser, errors) in zip(axes, maps.items(), strict=True):
    sns.heatmap(errors, cmap="YlOrBr", vmin=0, vmax=0.8, cbar=False, ax=ax)
    for left, width, dash, text in (
        (0.5, 6, "--", "original"),
        (6.5, 3, "-", "paper"),
    ):
        ax.add_patch(
            plt.Rectangle((left, 2.5), width, 8, fill=False, ls=dash, lw=1.3)
        )
        ax.text(left + width / 2, 9.6, text, ha="center")
    ax.set_xticks(np.arange(0.5, 10, 3), [f"$10^{{{p}}}$" for p in range(-4, 0)])
    ax.set_yticks(np.arange(0.5, 11, 2), [f"$10^{{{p}}}$" for p in range(-7, -1)])
    ax.tick_params(rotation=0)
    ax.set(title=optimiser, xlabel="learning rate", ylim=(0, 11))
axes[0].set_ylabel("weight decay")
fig.colorbar(ax.collections[0], ax=axes, label="ERM's test error").ax.set_ylim(
    0, 0.55
)
with_adam, without = ((errors <= SOLVED).sum() for errors in maps.values())
report.figure(
    fig,
    f"Of the {len(lr)} settings, ERM reaches a test error of 0.01 (palest) in {with_adam} with Adam "
    f"and in {without} with plain gradient descent. The boxes are the ranges that Aubin et al. "
    "searched originally, and those of the unit-tests paper.",
    alt="Two heat maps of test error over learning rate and decay, one for each optimiser.",
    budget=f"one seed, {one_run}",
)

# %% [markdown]
# The paper's text says that ERM was trained by plain gradient descent, but its code uses Adam. At the
# benchmark's 10,000 steps, the map tells us which of the two can have given its result. We fault the
# text only in a run as large as the paper's, and from here on we use Adam.

# %%
lowest = {optimiser: errors.min() for optimiser, errors in maps.items()}
searched = long_enough and trials >= 40 and seeds >= 2
as_in_the_paper = searched and samples >= 10_000 and trials >= 100 and seeds >= 5

# %% tags=["remove-input"]
report.claim(
    "unit-tests/figure-1/optimiser",
    statement="Within the benchmark's steps, ERM solves Example 2 by plain gradient descent. (Repair: "
    "with Adam, as the code does.)",
    printed="gradient descent, for every method but AND-mask",
    measured="lowest test error on the map: "
    + ", ".join(f"{k} {v:.3f}" for k, v in lowest.items()),
    criterion="Some point of the map, which covers the printed learning rates and decays on one "
    "data set, has a test error of at most 0.01.",
    holds=lowest["Plain gradient descent"] <= SOLVED,
    repair_holds=lowest["Adam"] <= SOLVED,
    decisive=as_in_the_paper,
    erratum="erratum-adam",
)

# %% [markdown]
# ## Figure 1: the same test, with larger learning rates
#
# We drew the map from test errors, which a fair comparison may not look at. Aubin et al. and the
# unit-tests paper tune by **random search** instead. A *trial* is one random setting of the hyperparameters. Each trial is
# trained on several independent draws of the data, the *seeds*, and the trial with the lowest mean
# validation error is *selected*. Only then is its test error read.
#
# `sweep` does all this, and returns a row for each method, trial and seed. `summary` averages the
# selected trial over its seeds. First we give ERM the very twenty trials that Aubin et al. used.

# %%
from invlab.search import summary, sweep

original = sweep(
    problem, "erm", search="aubin-replay", trials=20, seeds=seeds, steps=steps
)
before = summary(original)["test_error"].item()

# %% [markdown]
# Then we give every method trials from the unit-tests paper's ranges, and measure each run at up to
# forty points along the way. The paper's AND-mask is a special one here: it starts from zero
# weights, and treats *every row* as an environment of its own. We call it **AND-mask per example**,
# and also run AND-mask on the three true environments.

# %%
from invlab.search import learning_curves

PER_EXAMPLE = "and-mask-per-example"
names = ["erm", "oracle", "irmv1", "ib-irm", "iga", "and-mask", PER_EXAMPLE]
at = np.geomspace(1, steps, 40).round()
search = {"search": "figures", "trials": trials, "steps": steps, "record": at}

rows = sweep(problem, names, seeds=seeds, **search)
best = summary(rows).set_index("method")
curves = learning_curves(rows)

# %% [markdown]
# A search can miss a good setting by bad luck, but it cannot invent one. So the verdicts below let a
# search of 40 trials confirm a claim, and only one as large as the paper's count against it.


# %%
def outcome(holds):
    return {"holds": holds, "decisive": as_in_the_paper or (searched and holds)}


after = best.loc["erm", "test_error"]
erm_trials = rows[rows["method"] == "erm"].groupby("trial")["test_error"].mean()
rate_matters = outcome(before > 0.25 and after <= SOLVED)

# %% tags=["remove-input"]
report.say(
    f"ERM's test error is {before:.3f} in the original search and {after:.3f} in the new one. "
    f"It is at most 0.01 in {(erm_trials <= SOLVED).sum()} of the {trials} new trials. A large "
    "learning rate is not enough: a trial also needs a tiny decay, and thousands of steps."
)
report.claim(
    "unit-tests/figure-1/learning-rate",
    statement="ERM fails Example 2 in the original search, and solves it with larger learning rates.",
    printed="failure, then zero test error",
    measured=f"{before:.3f}, then {after:.3f}",
    criterion="The selected trial's test error is above 0.25, then at most 0.01.",
    **rate_matters,
)

# %% [markdown]
# The paper's Figure 1 follows each method's selected trial through training.


# %% tags=["hide-input"]
def lines(runs, x, y):
    ax = plots.curves(runs, x, y, plt.subplots(figsize=(6, 3.8))[1])
    ax.set_xscale("log")
    sns.move_legend(ax, "upper center", bbox_to_anchor=(0.45, -0.2), ncols=3)
    return ax


def listed(methods):
    return ", ".join(map(report.label, methods)) or "none"


report.figure(
    lines(curves, "step", "test_error").figure,
    "Figure 1 of the unit-tests paper, recomputed. A line is the mean over the seeds, and its band "
    "runs from the lowest seed to the highest. Methods that end at or below 0.01: "
    f"{listed(best.index[best['test_error'] <= SOLVED])}.",
    alt="Test error of seven methods against the training step.",
    budget=budget,
    headline=True,
)

# %% tags=["remove-input"]
usual = best.loc[["erm", "iga", "oracle", PER_EXAMPLE], "test_error"]
report.claim(
    "unit-tests/figure-1/zero-error",
    statement="ERM, IGA, the Oracle and AND-mask per example reach zero test error on Example 2.",
    printed="zero",
    measured=", ".join(f"{report.label(m)} {e:.4f}" for m, e in usual.items()),
    criterion="Each selected trial has a mean test error of at most 0.01.",
    **outcome((usual <= SOLVED).all()),
)

# %% [markdown]
# The paper adds that its AND-mask gets there much sooner than the four baselines. To put a number on
# that, we find the first recorded step at which a method's mean test error is 0.01 or less.


# %%
def arrivals(curves):
    done = curves.pivot_table("test_error", "step", "method") <= SOLVED
    return done.idxmax().where(done.any(), np.inf)


baselines = ["erm", "irmv1", "ib-irm", "iga"]
arrival = arrivals(curves)
rivals = arrival[baselines].min()
much_sooner = outcome(2 * arrival[PER_EXAMPLE] <= rivals < np.inf)


# %% tags=["remove-input"]
def when(step):
    return f"step {step:,.0f}" if step < np.inf else "never"


report.claim(
    "unit-tests/figure-1/speed",
    statement="AND-mask per example gets there much sooner than ERM, IRMv1, IB-IRM and IGA.",
    printed="significantly faster",
    measured=f"{when(arrival[PER_EXAMPLE])}, against {when(rivals)} for the next",
    criterion="It reaches a test error of 0.01 in at most half the steps of any of them.",
    **much_sooner,
)

# %% [markdown]
# ### What IRMv1 needs
#
# Weight decay is a worse obstacle for IRMv1 than for ERM. Dividing its whole objective by
# $1 - \lambda$ does not move the minimum, and gives
#
# $$\bar R + \frac{\lambda}{1 - \lambda} P + \frac{\text{decay}}{1 - \lambda} \frac{\lVert w \rVert^2}{2}.$$
#
# The search draws $\lambda$ between 0.5 and 0.999. So, relative to the risk, the decay is between
# two and a thousand times stronger than the number drawn, and hardly any trial has a small enough one.
#
# But the printed ranges [need not be the whole search](#erratum-decay). The paper follows
# the protocol of Aubin et al., whose first trial is always a default setting. In the paper's code
# that default has no decay. We add it as a candidate, and again select on validation error.

# %%
default = sweep(
    problem, IRMv1(lr=0.1, lam=0.9, decay=0), trials=1, seeds=seeds, steps=steps
)
candidates = [summary(default).iloc[0], best.loc["irmv1"]]
chosen = min(candidates, key=lambda trial: trial["validation_error"])

# %% tags=["remove-input"]
report.claim(
    "unit-tests/figure-1/irmv1",
    statement="IRMv1 reaches zero test error on Example 2, in a search with the code's default trial.",
    printed="zero",
    measured=f"{chosen['test_error']:.4f}; {best.loc['irmv1', 'test_error']:.4f} with the "
    f"{trials} trials from the printed ranges alone",
    criterion="The selected trial has a mean test error of at most 0.01.",
    **outcome(chosen["test_error"] <= SOLVED),
    erratum="erratum-decay",
)

# %% [markdown]
# IB-IRM has the same factor $1 - \lambda$, but it also has a way out. Its bottleneck penalises the
# variance of the score, and at equal weights the bold background causes nearly all of that variance.
# So the bottleneck holds $w_\text{spu}$ down, and $w_\text{inv}$ need not grow as far to outvote it.

# %% tags=["remove-input"]
bottleneck = best.loc["ib-irm"]
report.claim(
    "unit-tests/figure-1/ib-irm",
    statement="IB-IRM reaches zero test error in the printed search.",
    printed="zero",
    measured=f"{bottleneck['test_error']:.4f}, at a bottleneck weight of {bottleneck['gamma']:.2f}",
    criterion="The selected trial has a mean test error of at most 0.01.",
    **outcome(bottleneck["test_error"] <= SOLVED),
)

# %% [markdown]
# ## Figure 3: a harder test
#
# Zero error on a finite test set does not mean that a model ignores the background. It may only mean
# that the animal outvotes it. The paper therefore proposes to rank methods by their largest
# spurious weight,
#
# $$\lVert w_\text{spu} \rVert_\infty = \max_j \lvert w_{\text{spu},j} \rvert,$$
#
# and to count only exactly zero as solved. The sweep has recorded this too, as `spurious_weight`.
# A model with no weights at all would pass that test, so we also ask for a low test error.

# %%
weight = best["spurious_weight"]
clean = list(weight.index[weight == 0])
accurate = best.loc[PER_EXAMPLE, "test_error"] <= SOLVED
alone_at_zero = outcome(clean == [PER_EXAMPLE] and accurate)

# %% tags=["hide-input"]
ax = lines(curves, "step", "spurious_weight")
ax.set_yscale("symlog", linthresh=0.01)
ax.set_ylabel("largest spurious weight")
ax.set_ylim(-0.001, 1.5 * curves["spurious_weight"].max())
report.figure(
    ax.figure,
    "Figure 3 of the unit-tests paper, recomputed, with bands from the lowest seed to the highest. "
    "The vertical axis is linear below 0.01. Methods that end at exactly zero: "
    f"{listed(clean)}.",
    alt="The largest spurious weight of seven methods against the training step.",
    budget=budget,
    headline=True,
)

# %% tags=["remove-input"]
report.claim(
    "unit-tests/figure-3",
    statement="Only AND-mask per example puts no weight on the background.",
    printed="zero for AND-mask alone",
    measured=", ".join(f"{report.label(m)} {w:.3f}" for m, w in weight.items()),
    criterion="The selected trial's ‖w_spu‖∞ is exactly 0 for it and for no other method, and its "
    "test error is at most 0.01.",
    **alone_at_zero,
)
report.say(
    "The rule is severe. Even the Oracle, which never saw a useful background, has "
    f"$\\lVert w_\\text{{spu}} \\rVert_\\infty = {weight['oracle']:.3f}$, because it starts "
    "from random weights, and in a finite sample no feature is exactly useless. In practice, only a "
    "method that never touches a weight can leave it at exactly zero."
)

# %% [markdown]
# ### Why a small weight matters
#
# A large enough shift makes any weight count. Suppose that we add
# $c \cdot \operatorname{sign}(w_\text{spu})$ to the background of every test row. No animal has
# changed, yet every score rises by $c \sum_j \lvert w_{\text{spu},j} \rvert$, and in the end the model
# sees only cows. We try this on the four models that we trained for Proposition 1, and on the
# selected trial of AND-mask per example. In the figure, models that fail at the same shift hide each
# other's lines.

# %%
from dataclasses import replace

from invlab.search import selected_method


def error_after_shift(fit, c):
    x = test.x.clone()
    x[:, 5:] += c * fit.weights[5:10, 0].sign()
    return fit.error(replace(test, x=x)).item()


fits[PER_EXAMPLE] = selected_method(rows, problem, PER_EXAMPLE).fit(
    train, steps=steps
)
shifted = pd.DataFrame(
    {"method": name, "c": c, "test_error": error_after_shift(fit, c)}
    for name, fit in fits.items()
    for c in np.logspace(-2, 3, 41)
)

# %% tags=["hide-input"]
ax = lines(shifted, "c", "test_error")
ax.set_xlabel("shift $c$ of the background")
unmoved = shifted.groupby("method", sort=False)["test_error"].nunique() == 1
report.figure(
    ax.figure,
    "A smaller spurious weight only postpones the failure. Models whose error no shift here "
    f"changes: {listed(unmoved.index[unmoved])}.",
    alt="Test error of five models against the size of a background shift.",
    budget=f"one seed, {one_run}",
)

# %% [markdown]
# ### Appendix A.1: is it only the start?
#
# AND-mask per example starts from zero weights, and the other methods from random ones. Since the
# goal is a weight of zero, that looks like a head start. A footnote to the paper's Appendix A.1 says
# that starting the others from zero did not help them. We repeat their search from zero, with the
# same trials. To save time we compare the two starts on the first two fifths of the seeds, so we
# select again among the earlier rows of just those seeds.

# %%
from invlab.engine import Linear
from invlab.search import select

shared = max(1, 2 * seeds // 5)
from_zero = sweep(
    problem, baselines, seeds=shared, model=Linear(zeros=True), **search
)
from_random = select(rows[rows["method"].isin(baselines) & (rows["seed"] < shared)])

# %% [markdown]
# We say that the zero start *helps* a method if it halves its time of arrival or its spurious weight.
# Adam keeps a small weight jittering, so we average that weight over the later part of training.
#
# Read the table as a first look. The time of arrival is a delicate measure: on two seeds, the rounding
# of another processor can move IB-IRM's from one side of this bound to the other. So we decide the
# claim only when the two starts share at least five seeds, which takes `seeds = 13`.

# %%
speed, size = pd.DataFrame(index=baselines), pd.DataFrame(index=baselines)
for start, found in {"random": from_random, "zero": from_zero}.items():
    runs = learning_curves(found)
    speed[start] = arrivals(runs)
    late = runs[runs["step"] >= steps / 3]
    size[start] = late.groupby("method")["spurious_weight"].mean()
helped = (2 * speed["zero"] < speed["random"]) | (2 * size["zero"] < size["random"])

# %% tags=["hide-input"]
arrived = speed.map(lambda step: when(step).removeprefix("step "))
both = pd.concat({"Step of arrival": arrived, "Spurious weight": size}, axis=1)
report.table(
    both.rename(report.label),
    "Each baseline's selected trial, from a random start and from zero. The weight is a mean over "
    "the recorded steps in the last two thirds of training. Methods that the zero start helps: "
    f"{listed(helped.index[helped])}.",
    budget=f"{trials} trials on {shared} of the {seeds} seeds, {one_run}",
)

# %% tags=["remove-input"]
report.claim(
    "unit-tests/figure-3/zero-start",
    statement="Starting ERM, IRMv1, IB-IRM and IGA from zero weights does not improve them.",
    printed="No evidence of faster convergence or of a smaller ‖w_spu‖∞",
    measured="From zero (and from a random start): "
    + "; ".join(
        f"{report.label(m)} {when(speed.loc[m, 'zero'])} ({when(speed.loc[m, 'random'])}), "
        f"‖w_spu‖∞ {size.loc[m, 'zero']:.3f} ({size.loc[m, 'random']:.3f})"
        for m in baselines
    ),
    criterion="For no method does the zero start halve the selected trial's ‖w_spu‖∞, or its steps "
    "to a test error of 0.01.",
    holds=not helped.any(),
    decisive=as_in_the_paper and shared >= 5,
)
final = pd.concat([original, rows, default, from_zero], ignore_index=True)
report.download(
    final.drop(columns=final.filter(like="@")),
    "trials",
    "Every trial and seed of this chapter's four searches, at the end of training.",
)
report.download(
    curves,
    "curves",
    "The selected trials of Figures 1 and 3, at each recorded step.",
)

# %% [markdown]
# ## How AND-mask per example can reach exactly zero
#
# When every row is an environment, the votes are the signs of single rows' gradients. Under the
# logistic loss, the gradient of row $i$ in weight $j$ is $(\sigma(f_i) - y_i)\,x_{ij}$, where $\sigma$ is
# the logistic function. Now $\sigma$ lies strictly between 0 and 1, so the bracket is negative for
# every cow, whose label is 1, and positive for every camel, *whatever the weights are*. The
# agreement is therefore
#
# $$a_j = \Big\lvert \frac1n \sum_i \operatorname{sign}\big((1 - 2y_i)\,x_{ij}\big) \Big\rvert,$$
#
# which never changes during training. The method is a feature filter, computed once: it keeps the
# features with $a_j \ge \tau$, and runs ERM on them. The other weights start at zero and never move.
# Here is the filter, with a check that it predicts which weights the library's method moves.


# %%
from invlab.methods import PerExampleANDMask


def row_agreement(x, y):
    votes = torch.sign((1 - 2 * y)[:, None] * x)
    return votes.double().mean(0).abs()


agreement = row_agreement(train.x, train.y)
taus = np.linspace(0.8, 1, 81).round(4)
filtered = PerExampleANDMask(tau=taus, lr=0.1).fit(train, steps=steps // 10)

margin = agreement[:, None] - torch.from_numpy(taus)
moved = filtered.weights[:10] != 0
assert moved[margin > 1e-6].all()
assert not moved[margin < -1e-6].any()

# %% [markdown]
# Which thresholds separate the two kinds of feature? A vote is $+1$ or $-1$, so a feature whose sign
# is right with probability $p$ has agreement $2p - 1$. An animal feature has the wrong sign only
# when its noise, of standard deviation $\sqrt{0.1}$, exceeds 1. So $p = \Phi_\mathcal{N}(\sqrt{10})$,
# where $\Phi_\mathcal{N}$ is the normal distribution function. A background feature is as reliable
# about the background, but the background matches the animal only 97% of the time on average. That
# multiplies its agreement by $2 \cdot 0.97 - 1 = 0.94$.
#
# For comparison, we also train AND-mask on the three true environments, at its strictest threshold.

# %%
from scipy.stats import norm

animal = 2 * norm.cdf(10**0.5) - 1
background = 0.94 * animal
true_environments = ANDMask(tau=1, lr=0.1).fit(train, steps=steps // 10)
strictest = splits.spurious_weight(true_environments.weights).item()

# %% tags=["hide-input"]
by_tau = pd.DataFrame(
    {"τ": taus, "weight": splits.spurious_weight(filtered.weights).numpy()}
)
ax = plt.subplots(figsize=(6, 3.2))[1]
ax.axvspan(background, animal, color="0.9", label="predicted window")
ax.axhline(
    strictest, color=report.color("and-mask"), ls="--", label="AND-mask, τ = 1"
)
plots.curves(by_tau.assign(method=PER_EXAMPLE), "τ", "weight", ax)
ax.set(xlabel="threshold τ", ylabel="largest spurious weight")
sns.move_legend(ax, "upper center", bbox_to_anchor=(0.45, -0.22), ncols=2)
report.figure(
    ax.figure,
    f"With infinitely many rows, a threshold between {background:.4f} and {animal:.4f} keeps the animal "
    f"and drops the background. In this sample the background's agreement is at most "
    f"{agreement[5:].max():.4f}, and the animal's at least {agreement[:5].min():.4f}. A "
    "threshold that drops only some of the background's features leaves the others to carry more weight.",
    alt="The largest spurious weight against the threshold, with the predicted window shaded.",
    budget=f"one seed, {samples:,} rows per environment, {steps // 10:,} steps",
)

# %% [markdown]
# The filter does not use the environments at all. It can win here only because the invariant
# feature happens to be the more reliable one. AND-mask on the true environments cannot do the same.
# The background helps in all three of them, so from a start that ignores it they vote unanimously to
# use it, and every $\tau$ lets a unanimous vote through. The [next chapter](mask-probabilities.py)
# turns to a problem in which the environments do disagree.
#
# ## Exercises
#
# ```{exercise}
# :label: ex-cows-and-camels-1
# Make the background match the animal in every training row, and blur the animal by tripling its
# noise. Which features does the filter prefer now?
# ```

# %% tags=["solution"]
v = 2 * train.y[:, None] - 1
noise = 0.1**0.5 * torch.randn(len(v), 10, generator=torch.Generator().manual_seed(0))
blurred = torch.cat([0.01 * (v + 3 * noise[:, :5]), v + noise[:, 5:]], dim=1)
swapped = row_agreement(blurred, train.y)
report.say(
    f"The animal's agreement falls to {swapped[:5].mean():.2f} and the background's is "
    f"{swapped[5:].mean():.3f}. Any τ that removes something removes the animal first. The filter "
    "keeps the most *reliable* features, which need not be the invariant ones."
)

# %% [markdown]
# ```{exercise}
# :label: ex-cows-and-camels-2
# If the trouble is the animal's scale, then dividing each feature by its standard deviation should
# remove it. Try ERM with an ordinary learning rate and decay, $10^{-3}$ and $10^{-4}$.
# ```

# %% tags=["solution"]
scale = train.x.std(0)
fit = ERM(lr=1e-3, decay=1e-4).fit(replace(train, x=train.x / scale), steps=steps)
standardised = fit.error(replace(test, x=test.x / scale)).item()
report.say(
    f"The test error is {standardised:.3f}, against {maps['Adam'][6, 3]:.3f} with the same settings on "
    "the raw features. "
    + (
        "Example 2 mostly tests whether the optimiser copes with badly scaled inputs."
        if standardised <= SOLVED
        else "That is not yet zero: at this learning rate, ERM needs thousands of steps."
    )
)
