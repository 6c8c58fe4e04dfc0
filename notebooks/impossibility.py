# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Why pooled data are not enough (Example 1 and Theorem 1)
#
# The methods so far were told which environment each row came from. Often nobody recorded that: the
# data arrive *pooled*, as one table of features and labels. Could a clever learner recover the
# environments from the table itself, and then the invariant features?
#
# {cite:t}`lin2022`, the ZIN paper, show that in general it cannot. The trouble is not a shortage of
# rows or of computing power. **Two worlds can disagree about which feature is invariant, and still
# produce exactly the same pooled data.** We will build such a pair by hand, see what it costs a
# learner, and then prove that such twins exist in general.
#
# The first two parameters describe a world of your choice, and start at the paper's values. The
# verdict on the paper's example always uses the paper's.

# %% tags=["parameters"]
# fmt: off
p_inv: float = 0.8  # Chance that the label copies its cause {min: 0.55, max: 0.99}
p_spu: list[float] = [0.7, 0.9]  # Chance that the effect copies the label, in each of up to 8 environments {min: 0.55, max: 0.99}
rows: int = 1000  # Rows in each data set given to the learner {min: 100, max: 100000, paper: 10000}
datasets: int = 200  # Data sets drawn from each world {min: 20, max: 5000, paper: 2000}
draws: int = 20000  # Rows made by Theorem 1's construction {min: 5000, max: 1000000, paper: 200000}
seed: int = 0  # Random seed {min: 0}
# fmt: on

# %%
import itertools
from fractions import Fraction

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from scipy import special, stats
from scipy.optimize import elementwise

from invlab import report
from invlab.report import diagrams
from invlab.theory import FiniteModel, agree, examples

report.setup()
p_spu = report.as_list(p_spu, float)
rng = np.random.default_rng(seed)
enough = draws >= 20_000  # With fewer rows, noise could exceed our tolerances.

# %% tags=["hide-input"]
fig, axes = plt.subplots(2, figsize=(5, 3.4))
for ax, name, (cause, effect) in zip(axes, "AB", ["12", "21"], strict=True):
    cause, effect = f"$X_{cause}$", f"$X_{effect}$"
    nodes = {"$X_1$": (0, 0), "$Y$": (1, 0), "$X_2$": (2, 0)}
    diagrams.causal(
        nodes | {"$e$": (nodes[effect][0], 0.9)},
        [(cause, "$Y$", "0.8")],
        changing=[("$Y$", effect, "0.7 or 0.9"), ("$e$", effect)],
        hidden=["$e$"],
        ax=ax,
    )
    ax.text(1, 0.9, f"World {name}", ha="center", va="center", size=12, weight="bold")
report.figure(
    fig,
    "The two worlds of the paper's Example 1. Each number is the chance that a variable copies the "
    "one before it. Dashed arrows depend on the environment e, which is grey because nobody recorded "
    "it. Without e, no amount of data can tell these worlds apart.",
    alt="Two causal diagrams. In world A, X1 causes Y, and Y and a hidden environment cause X2. "
    "World B is its mirror image.",
)

# %% [markdown]
# ## Example 1: two worlds with one pooled law
#
# The ZIN paper defines its terms by cause and effect. The *invariant* features $X_\text{inv}$ are
# the direct causes of the label $Y$. In its running example, the *spurious* features $X_\text{spu}$
# are the label's effects. This is narrower than [our first definition](spurious-correlations.py), which asked only
# that $\Pr(Y \mid X_\text{inv})$ stay the same, and so let the animal's shape count although it is an effect.
# Each variable is computed from the one before it and some independent
# noise $\xi$:
#
# $$
# \begin{aligned}
# Y &= \psi(X_\text{inv}, \xi_1), \\
# X_\text{spu} &= \psi_e(Y, \xi_2).
# \end{aligned}
# $$ (eq-impossibility-model)
#
# The mechanism $\psi$ is the same everywhere, while $\psi_e$ changes with the environment $e$.
# Think of an exposure that causes a disease, and of a doctor's note that reports it. Both predict
# the disease, but another hospital may keep its notes differently. The smallest such model has one
# bit for each variable.
#
# ```{prf:example} Two worlds with one pooled law
# :label: impossibility-example
# :nonumber:
#
# *Example 1 of the ZIN paper.* There are two equally likely environments. In **world A**, $X_1$ is
# a fair coin, and $Y$ copies $X_1$ with probability $p_\text{inv} = 0.8$ and is flipped otherwise.
# In turn, $X_2$ copies $Y$ with probability $p_\text{spu} = 0.7$ in the first environment and $0.9$
# in the second. **World B** is the same with $X_1$ and $X_2$ exchanged. Both give the same pooled
# law (that is, distribution) of $(X_1, X_2, Y)$.
# ```
#
# Two things get lost on the way from a world to its pooled table.
#
# **The direction of an arrow.** "$X_1$ is a fair coin, and $Y$ copies it with probability $0.8$"
# gives $0.4$ to each of the two pairs that match, and $0.1$ to each of the others. So does "$Y$ is
# a fair coin, and $X_1$ copies it with probability $0.8$". The table does not say which came first.
#
# **The change between environments.** A pooled row is equally likely to come from either
# environment. So its $X_2$ copies $Y$ with probability $(0.7 + 0.9)/2 = 0.8$, and nothing shows
# that this is an average.
#
# What remains of world A is a fair coin $Y$, with two independent copies that are each right with
# probability $0.8$. Both are right with probability $0.8^2 = 0.64$, a given one alone with
# $0.8 \cdot 0.2 = 0.16$, and neither with $0.04$. This description treats the two features alike,
# so it is also what remains of world B.
#
# To check this, we write a world as the name of its cause and its probabilities. `sample` runs the
# mechanisms in their causal order, and does not return the environment. On bits, `^` flips the left
# side where the right side is true.


# %%
def sample(n, cause, p_inv, p_spu):
    x_inv = rng.integers(2, size=n)
    y = x_inv ^ (rng.random(n) > p_inv)
    x_spu = y ^ (rng.random(n) > rng.choice(p_spu, n))  # A random environment a row.
    return (x_inv, x_spu, y) if cause == "x1" else (x_spu, x_inv, y)


def pooled_law(cause, p_inv, p_spu):
    """Pr(x1, x2, y) in exact fractions."""
    model = examples.example_1([p_inv] * len(p_spu), p_spu)
    law = model.table.sum(0)  # The axes were environment, cause, effect and label.
    return law if cause == "x1" else law.swapaxes(0, 1)


# %% [markdown]
# In each world, we find how often each feature differs from the label, both exactly and on a
# sample.

# %%
paper = {"A": ("x1", 0.8, [0.7, 0.9]), "B": ("x2", 0.8, [0.7, 0.9])}
laws, exact, sampled = {}, {}, {}
for name, world in paper.items():
    laws[name] = pooled_law(*world)
    # A pattern of flips can occur with y = 0 or, mirrored, with y = 1.
    exact[name] = (laws[name][:, :, 0] + laws[name][::-1, ::-1, 1]).flatten()
    x1, x2, y = sample(draws, *world)
    sampled[name] = np.bincount(2 * (x1 ^ y) + (x2 ^ y), minlength=4) / draws

printed = [0.64, 0.16, 0.16, 0.04]
gap = max(abs(shares - printed).max() for shares in sampled.values())

# %% tags=["hide-input"]
shares = {"printed": printed}
for name in paper:
    shares[f"{name}, exact"] = list(map(str, exact[name]))
    shares[f"{name}, sampled"] = sampled[name]
shares = {
    k: [v if isinstance(v, str) else f"{v:.3f}" for v in shares[k]] for k in shares
}
report.table(
    pd.DataFrame(shares, index=["both", "only X₁", "only X₂", "neither"]).T,
    "The pooled law in the two worlds: which features agree with the label.",
    budget=f"{draws:,} rows a world",
)
report.claim(
    "zin/example-1",
    statement="Example 1's two worlds have the same pooled distribution.",
    printed="0.64, 0.16, 0.16, 0.04 in both",
    measured=f"{', '.join(map(str, exact['B']))}; the samples are within {gap:.4f}",
    criterion="The exact tables are equal and give the printed values; both samples are within 0.015 of them",
    holds=(laws["A"] == laws["B"]).all()
    and list(map(float, exact["B"])) == printed
    and gap <= 0.015,
    decisive=enough,
)

# %% [markdown]
# ## Any flip rates will do
#
# The example looks tuned, because $0.7$ and $0.9$ average to exactly $0.8$. But that only makes
# world B the mirror image of world A, and a twin need not be one. Take any world A. Its pooled law
# depends on just two numbers: $p_\text{inv}$, and the mean $\bar p_\text{spu}$ over the
# environments. So build world B like this:
#
# - $X_2$ is the cause, and $Y$ copies it with probability $\bar p_\text{spu}$ in every environment.
# - $X_1$ is the effect, and copies $Y$ with any probabilities that average to $p_\text{inv}$.
#
# For the latter we reuse world A's deviations from its mean, shrunk if they would lead outside
# $[0, 1]$. The assertion compares the two pooled laws in exact fractions.

# %%
fixed = Fraction(str(p_inv))
varying = np.array([Fraction(str(p)) for p in p_spu])
mean = varying.sum() / len(varying)
deviations = varying - mean
if (largest := abs(deviations).max()) > 1 - fixed:
    deviations *= (1 - fixed) / largest

worlds = {"A": ("x1", fixed, varying), "B": ("x2", mean, fixed + deviations)}
assert (pooled_law(*worlds["A"]) == pooled_law(*worlds["B"])).all()

# %% tags=["hide-input"]
fig, axes = plt.subplots(1, 2, sharey=True, figsize=(6.4, 3))
places = [*map(str, range(1, len(p_spu) + 1)), "pooled"]
for ax, (name, (cause, same, changing)) in zip(axes, worlds.items(), strict=True):
    rates = [[same] * len(places), [*changing, changing.sum() / len(changing)]]
    rates = pd.DataFrame(
        rates[:: 1 if cause == "x1" else -1], ["$X_1$", "$X_2$"], places
    )
    rates = rates.astype(float).reset_index().melt("index", var_name="environment")
    sns.barplot(rates, x="environment", y="value", hue="index", saturation=1, ax=ax)
    for bars in ax.containers * (len(places) <= 3):
        ax.bar_label(bars, fmt="%.2g")
    ax.set(title=f"World {name}: $X_{cause[1]}$ is the cause", ylim=(0, 1.3))
    ax.set(ylabel="Pr(feature = label)", yticks=[0, 0.5, 1])
    ax.legend(ncols=2, loc="upper center")
report.figure(
    fig,
    "With the environments known, the worlds can be told apart: the cause is the feature whose "
    "bars are level. Pooled, they are the same."
    if largest
    else "Here no training environment differs from another, so even knowing them would not tell the "
    "worlds apart. Pooled, they are the same too.",
    alt="Two bar charts of how often each feature agrees with the label, by environment and pooled. "
    "The pooled bars are the same in both.",
)

# %% [markdown]
# ## One learner, two worlds
#
# Does it matter that we cannot tell the worlds apart? It would not, if one classifier were good in
# both. But in a new environment the effect may turn against the label, and the two worlds disagree
# about which feature will do so.
#
# A *learner* is any rule, random or not, that turns a pooled data set into a classifier. It sees
# the same kind of data in both worlds, so it behaves in the same way. Whatever it gains in one, it
# loses in the other.
#
# ```{prf:proposition} No learner is safe in both worlds
# :label: impossibility-price
# :nonumber:
#
# In each world, test in a new environment that reverses the effect: if it agreed with the label
# with pooled probability $p$, it now does so with $1 - p$. For every learner and every sample size,
# the expected test errors in world A and in world B add up to 1. So one of them is at least $1/2$.
# ```
#
# In Example 1 the test environment has $p_\text{spu} = 0.2$. Someone who knew the world would use
# its cause alone, and have an error of $0.2$ in both. The learner's problem is that at test time
# the two worlds show it the same features and demand opposite answers. A row with $X_1 = 1$ and
# $X_2 = 0$ probably has $Y = 1$ in world A, and just as probably $Y = 0$ in world B.
#
# ```{admonition} Proof
# :class: dropdown
#
# Write $c_p(u, v)$ for the chance of $u$ when it copies $v$ with probability $p$. That is $p$ if
# $u = v$, and $1 - p$ otherwise. Let $a$ and $b$ be the pooled chances that $X_1$ and $X_2$ agree
# with the label in training. At test time, the probability of $(x_1, x_2, y)$ is
#
# $$
# \begin{aligned}
# \text{in A:}\quad & \tfrac12\, c_{a}(x_1, y)\, c_{1-b}(x_2, y), \\
# \text{in B:}\quad & \tfrac12\, c_{1-a}(x_1, y)\, c_{b}(x_2, y).
# \end{aligned}
# $$
#
# Flipping $y$ turns each $c_p$ into $c_{1-p}$, and so turns one line into the other. World B's test
# set is therefore world A's with every label flipped, and a fixed classifier is wrong in B exactly
# as often as it is right in A. The training data have one law in both worlds, so the classifier
# that the learner returns has one law too. Average over it. $\square$
# ```
#
# Here is a learner that commits itself. It keeps whichever feature agrees with the label more often
# in training, and predicts that feature's value.

# %%
runs = []
for name, (cause, same, changing) in worlds.items():
    same, changing = float(same), changing.astype(float)
    for _ in range(datasets):
        *features, y = sample(rows, cause, same, changing)
        kept = np.argmax([np.mean(x == y) for x in features])
        *features, y = sample(rows, cause, same, [1 - changing.mean()])
        error = np.mean(features[kept] != y)
        runs.append({"world": name, "kept": f"x{kept + 1}", "error": error})
runs = pd.DataFrame(runs)
errors = runs.groupby("world").error.mean()

# %% tags=["hide-input"]
fig, ax = plt.subplots(figsize=(6, 2.4))
height = (runs.world == "B") + rng.uniform(-0.25, 0.25, len(runs))
keeps = runs.kept.map({"x1": "keeps $X_1$", "x2": "keeps $X_2$"}).rename(None)
look = {"hue_order": ["keeps $X_1$", "keeps $X_2$"], "s": 12, "alpha": 0.6, "lw": 0}
sns.scatterplot(x=runs.error, y=height, hue=keeps, ax=ax, **look)
ax.plot(errors, [0, 1], "kD", label="mean")
ax.set(xlim=(-0.02, 1.02), ylim=(1.5, -0.5), xlabel="test error", ylabel="")
ax.set_yticks([0, 1], ["World A", "World B"])
ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
first = (runs.kept == "x1").groupby(runs.world).mean()
report.figure(
    fig,
    f"Each dot is one data set. The learner keeps X₁ in {first['A']:.0%} of world A's, where that is "
    f"right, and in {first['B']:.0%} of world B's, where it is wrong. Its mean errors are "
    f"{errors['A']:.2f} and {errors['B']:.2f}; in expectation they add up to 1. "
    + (
        "The features are equally good in training, so sampling noise decides, at any number of rows."
        if fixed == mean
        else "More rows would only make it surer of the stronger feature, in both worlds."
    ),
    alt="Test errors in the two worlds. They are low where the learner keeps the world's cause, and "
    "high where it keeps the effect.",
    budget=f"{datasets:,} data sets of {rows:,} rows from each world",
)
report.download(
    runs, "learner", "The feature kept and the test error, for every data set."
)

# %% [markdown]
# ## Theorem 1: every distribution has a second explanation
#
# So far we have used bits, and the symmetry of a fair coin. Neither is needed. The general result
# rests on two facts of elementary probability.
#
# **A joint law can be factorised in any order.** The chain rule does not care about causes. For the
# three variables of world A, we may start from the effect:
#
# $$
# \begin{aligned}
# \Pr(x_1, x_2, y) = {}& \Pr(x_2)\, \Pr(y \mid x_2) \\
# & \times \Pr(x_1 \mid x_2, y).
# \end{aligned}
# $$
#
# In Example 1, the first factor is a fair coin, the second copies $X_2$ with probability $0.8$, and
# the third copies $Y$ with probability $0.8$. Read from left to right, this is a recipe for making
# the data, and it is world B's pooled one.
#
# **Every conditional law is a mechanism.** A causal model wants each variable as a function of its
# causes and of independent noise. To draw a bit that is 1 with probability $0.8$, draw $\xi$
# uniformly from $[0, 1]$ and answer 1 if $\xi > 0.2$. The same trick works for any law with
# distribution function $F$: return the point $F^{-1}(\xi)$ at which $F$ reaches $\xi$. If $F$
# depends on some other variables, those become the causes.
#
# Together they say that *every* order of the variables is a causal story that fits the data. We
# only have to pick an order in which a spurious feature comes before the label, and an invariant
# one after it.
#
# ```{prf:theorem} The roles can be exchanged
# :label: impossibility-theorem
# :nonumber:
#
# *Theorem 1 of the ZIN paper.* Take any pooled law of real-valued
# $(X_\text{inv}, X_\text{spu}, Y)$. Pick one invariant feature $X_j$, and let $V$ be all the other
# features, the spurious ones included. Suppose that $Y$ depends on $X_\text{spu}$, given the rest
# of $V$. There are functions $\psi_1$ and $\psi_2$, and independent uniform noises $\xi_1$ and
# $\xi_2$, such that
#
# $$
# \begin{aligned}
# Y' &= \psi_1(V, \xi_1), \\
# X_j' &= \psi_2(V, Y', \xi_2)
# \end{aligned}
# $$
#
# gives $(V, Y', X_j')$ the law of $(V, Y, X_j)$. In this second process a spurious feature is a
# cause of the label, and $X_j$ is not.
# ```

# %% tags=["hide-input"]
fig, axes = plt.subplots(1, 2, figsize=(6.2, 2.3))
nodes = {"$X_1$": (0, 0), "$X_2$": (1, 1), "$Y$": (1, 0), "$X_3$": (2, 0)}
one, two, label, three = nodes
diagrams.causal(
    nodes, [(one, label), (two, label)], changing=[(label, three)], ax=axes[0]
)
arrows = [(three, label), (two, label), (label, one), (two, one), (two, three)]
diagrams.causal(
    nodes | {label: (1, 0.4), two: (1, 1.3)}, [*arrows, (three, one)], ax=axes[1]
)
axes[0].set_title("original process")
axes[1].set_title("second process")
report.figure(
    fig,
    "The theorem with two causes and one effect. The second process draws V = (X₂, X₃) first, then the "
    "label, and X₁ last. Each new variable may depend on all the earlier ones.",
    alt="On the left, X1 and X2 point to Y, which points to X3. On the right, X2 and X3 point to Y, and "
    "all three point to X1.",
)

# %% [markdown]
# ```{admonition} Proof
# :class: dropdown
#
# **The inverse.** A distribution function may jump, as a bit's does, or be flat, so we define its
# inverse as
#
# $$F^{-1}(u) = \inf\{t : F(t) \ge u\}.$$
#
# Because $F$ is increasing and right-continuous, $F^{-1}(u) \le t$ if and only if $u \le F(t)$. For
# a uniform $\xi$, the latter has probability $F(t)$. So $F^{-1}(\xi)$ has the distribution function
# $F$.
#
# **The same law.** Let $\psi_1(v, \cdot)$ be this inverse for the law of $Y$ given $V = v$, and
# $\psi_2(v, y, \cdot)$ the inverse for the law of $X_j$ given $V = v$ and $Y = y$. The new process
# draws $V$ from its own law, then $Y'$ from $\Pr(y \mid v)$, then $X_j'$ from $\Pr(x_j \mid v, y)$.
# By the chain rule their product is $\Pr(v, y, x_j)$.
#
# **Other causes.** If $\psi_1$ ignored $X_\text{spu}$, then $Y'$ would be independent of it given
# the rest of $V$, which we excluded. And $X_j'$ is drawn after $Y'$, so it is no cause of it.
# $\square$
# ```
#
# If you hold the paper, note three [differences from its text](#erratum-construction).
#
# - **What the last draw conditions on.** The paper's function for $X_j'$ takes all of $V$, as ours
#   does. But one right-hand side of its proof lists only $Y$ and $X_\text{spu}$. Below we call that
#   the *short* recipe, and show that the other causes are needed.
# - **The hypothesis.** The paper writes "$P(X_s, Y) \ne 0$", which we read as the dependence above.
#   The construction itself needs nothing; the dependence only makes the second story a different
#   one.
# - **The new effect depends on $V$** as well as on $Y'$, so the second process is not of the form
#   {eq}`eq-impossibility-model`. It is within the paper's general causal model, which is all that
#   the theorem promises. Only the pooled law is reproduced.
#
# ### The construction on tables
#
# When every variable takes finitely many values, a law is a table, which the library calls a
# `FiniteModel`. The second process is then the product of three tables, with `x1` in the role of
# $X_j$. We measure how far it is from the original by *total variation*: the largest difference
# between the probabilities that two laws give to one event. That is half the sum of the absolute
# differences between the tables.


# %%
def second_process(model, last_given):
    others = model.features[1:]  # V
    return (
        model.marginal(*others)
        * model.conditional("y", others)
        * model.conditional("x1", ["y", *last_given])
    )


def distances(model):
    original = model.marginal(*model.features, "y")
    recipes = {"full": model.features[1:], "short": model.spurious}
    return {
        name: abs(second_process(model, given) - original).sum() / 2
        for name, given in recipes.items()
    }


# %% [markdown]
# With one cause, the two recipes are the same. To separate them we add a *parity* model, whose
# label is a noisy copy of $X_1 \oplus X_2$, the exclusive or of two fair bits. In its definition,
# `z` is the environment, and `agree(a, b, p)` is the chance of `a` when it copies `b` with
# probability `p`. We also try tables whose mechanisms are drawn at random.


# %%
def parity(z, x1, x2, y, x3):
    return agree(y, x1 ^ x2, 0.8) * agree(x3, y, [0.7, 0.9][z]) / 8


one = distances(examples.example_1())
two = distances(FiniteModel(parity, invariant=["x1", "x2"], spurious=["x3"]))

models = [examples.random_model(rng) for _ in range(datasets)]
found = pd.DataFrame({"causes": len(m.invariant), **distances(m)} for m in models)
worst = found.groupby("causes").max().reindex([1, 2], fill_value=0)

# %% tags=["hide-input"]
shown = pd.DataFrame({"Example 1": one, "parity": two}).T.map(str)
shown.loc["random, one cause"] = worst.loc[1].map("{:.2g}".format)
shown.loc["random, two causes"] = worst.loc[2].map("{:.2g}".format)
report.table(
    shown,
    "Total variation between the original law and the second process, for each recipe. The first two "
    "rows are exact. The others give the largest value, and those near 1e-16 are rounding.",
    budget=f"{datasets:,} random tables",
)
report.download(found, "tables", "Both total variations for every random table.")

# %% [markdown]
# You can check the parity row by hand. Given $Y$ and $X_3$ but not $X_2$, the bit $X_1$ is a fair
# coin. So the short recipe draws it without regard to $X_2$, and makes $Y = X_1 \oplus X_2$ half of
# the time, in place of four times in five. The difference is $3/10$.
#
# ### The construction on continuous variables
#
# Now we follow the proof to the letter, and invert distribution functions. Let $X_1$ and $X_2$ be
# independent standard normals, and
#
# $$
# \begin{aligned}
# Y &= X_1 + X_2 + \xi_1, \\
# X_3 &= b_e\, Y + \xi_2 .
# \end{aligned}
# $$
#
# The noises are normal with standard deviation $0.5$, and the slope $b_e$ is $0.2$ in one
# environment and $1.5$ in the other. Every variable is then a combination of four independent
# standard normals, so one matrix describes each environment.

# %%
names = ["x1", "x2", "y", "x3"]
mixing = np.array(
    [
        [[1, 0, 0, 0], [0, 1, 0, 0], [1, 1, 0.5, 0], [b, b, b / 2, 0.5]]
        for b in (0.2, 1.5)
    ]
)


def original(n):
    by_row = mixing[rng.integers(2, size=n)]
    values = by_row @ rng.normal(size=(n, 4, 1))
    return pd.DataFrame(values[..., 0], columns=names)


# %% [markdown]
# We need the pooled law of one variable given some others. Within an environment it is Gaussian,
# with the mean and spread that linear regression gives. Pooled, it is a mixture of those two
# Gaussians. Each is weighted by the chance of its environment given what we know, which Bayes' rule
# supplies.


# %%
def conditional(name, given):
    """The mixture's weights, means and spreads, for each row of `given`."""
    i, known = names.index(name), [names.index(column) for column in given]
    evidence, means, spreads = [], [], []
    for covariance in mixing @ mixing.mT:
        block = covariance[np.ix_(known, known)]
        slope = np.linalg.solve(block, covariance[known, i])
        evidence.append(stats.multivariate_normal(cov=block).logpdf(given))
        means.append(given.to_numpy() @ slope)
        spreads.append(np.sqrt(covariance[i, i] - covariance[i, known] @ slope))
    return special.softmax(evidence, axis=0), means, spreads


# %% [markdown]
# The mechanism draws a uniform $\xi$ for each row, and solves $F(t) = \xi$ numerically.


# %%
def redraw(name, given):
    weights, means, spreads = conditional(name, given)

    def excess(t, xi, weight, first_mean, second_mean):
        first = special.ndtr((t - first_mean) / spreads[0])
        second = special.ndtr((t - second_mean) / spreads[1])
        return weight * first + (1 - weight) * second - xi

    by_row = (rng.random(len(given)), weights[0], *means)
    root = elementwise.find_root(excess, (-50.0, 50.0), args=by_row)
    return given.assign(**{name: root.x})


# %% [markdown]
# The second process keeps only $V = (X_2, X_3)$ from a fresh sample. It makes a new label from
# those, and then a new $X_1$. We do the last step by both recipes. For a case with a single
# invariant feature, we also treat $X_2$ as unobserved noise.

# %%
truth = original(draws)
v = original(draws)[["x2", "x3"]]
labelled = redraw("y", v)
full = redraw("x1", labelled)
short = redraw("x1", labelled[["y", "x3"]]).assign(x2=v.x2)[full.columns]
single = redraw("x1", redraw("y", v[["x3"]]))

# %% tags=["hide-input"]
fig, axes = plt.subplots(3, 2, sharex="col", sharey="col", figsize=(5.6, 6))
panels = {"original": truth, "second process": full, "short recipe": short}
for i, (title, data) in enumerate(panels.items()):
    look = {"s": 5, "alpha": 0.4, "lw": 0, "color": report.PALETTE[i]}
    sns.scatterplot(data[:2000], x="y", y="x3", ax=axes[i, 0], **look)
    sns.scatterplot(data[:2000], x="x1", y="x2", ax=axes[i, 1], **look)
    axes[i, 0].set(title=title, xlabel="$Y$", ylabel="$X_3$")
    correlation = f"correlation {data.x1.corr(data.x2):z.2f}"
    axes[i, 1].set(title=correlation, xlabel="$X_1$", ylabel="$X_2$")
report.figure(
    fig,
    "The second process makes the label from the spurious feature, yet reproduces the data, down to the "
    "two slopes on the left. The short recipe gets those right too, but it correlates two causes that "
    "are independent.",
    alt="Six scatter plots. The three on the left show the same crossed pattern. On the right, the "
    "first two clouds are round, and the short recipe's is tilted.",
    budget=f"{draws:,} rows, of which 2,000 are shown",
)

# %% [markdown]
# Pictures show only two variables at a time. For a stricter comparison, we project both samples on
# 20 random directions, and take the largest gap between their distribution functions. This is the
# Kolmogorov–Smirnov distance. Between two samples of one law, it shrinks like one over the square
# root of their size.


# %%
def distance(data):
    directions = rng.normal(size=(data.shape[1], 20))
    ours, theirs = (d[data.columns].to_numpy() @ directions for d in (data, truth))
    return stats.ks_2samp(ours, theirs, method="asymp").statistic.max()


d_single, d_full, d_short = map(distance, (single, full, short))

# %% tags=["remove-input"]
criterion = (
    "Total variation is 0 on the exact table and below 1e-12 on the random ones. On the continuous "
    "model, the Kolmogorov–Smirnov distance is at most 0.03 in each of 20 projections"
)
report.claim(
    "zin/theorem-1/one-cause",
    statement="With one invariant feature, a process with the roles exchanged gives the same law.",
    printed="The same joint distribution",
    measured=f"Total variation {one['full']} on Example 1; distance {d_single:.3f} on the "
    "continuous model",
    criterion=criterion,
    holds=one["full"] == 0 and worst.full[1] < 1e-12 and d_single <= 0.03,
    decisive=enough,
)
report.claim(
    "zin/theorem-1/several-causes",
    statement="The construction extends to several invariant features.",
    printed="The new effect is a function of the new causes, the label and noise",
    measured=f"Total variation {two['full']} on the parity model; distance {d_full:.3f} on the "
    f"continuous one. The short recipe gives {two['short']} and {d_short:.3f}",
    criterion=criterion,
    holds=two["full"] == 0 and worst.full[2] < 1e-12 and d_full <= 0.03,
    decisive=enough,
    erratum="erratum-construction",
)

# %% [markdown]
# ## What the theorem does not say
#
# It does not say that inferring environments never works. The second process may be far less
# natural than the first: ours needed a root finder, where the original was two linear equations. A
# method that assumes linear mechanisms, or that the spurious feature is the stronger one, may well
# choose correctly. The theorem says that the *assumption* is then doing the work, and that the
# pooled data cannot vouch for it. The paper makes this point too: it calls such an assumption an
# *inductive bias*, and asks that every method state its own.
#
# [The next chapter](colored-mnist.py) shows this happening. It builds Example 1 out of images, and
# gives both worlds to methods that infer environments. After that we turn to the alternative,
# [ZIN's own proposal](identifiability.py), which is to observe something more.
#
# ## Exercises
#
# ```{exercise}
# :label: ex-impossibility-1
#
# There are 16 classifiers of two bits. For each, find the worst test error over
# $p_\text{spu} \in [0, 1]$ in each world of Example 1. Can one of them beat a coin in both?
# ```


# %% tags=["solution"]
def worst_error(answers, cause):
    wrong = np.reshape(answers, (2, 2, 1)) != [0, 1]
    # The error is linear in p_spu, so the worst case is at 0 or 1.
    return max((pooled_law(cause, 0.8, [p]) * wrong).sum() for p in (0, 1))


classifiers = itertools.product((0, 1), repeat=4)
pairs = [(worst_error(f, "x1"), worst_error(f, "x2")) for f in classifiers]
in_a, in_b = min(pairs)
report.say(
    f"No. The best classifier for world A has worst error {in_a} there and {in_b} in world B. "
    f"The lowest worst error over both worlds is {min(map(max, pairs))}, which a constant guess "
    "already achieves."
)

# %% [markdown]
# ```{exercise}
# :label: ex-impossibility-2
#
# A colleague suggests a rule: "shortcuts are easier than causes, so distrust the stronger feature".
# It works in a world A with $p_\text{inv} = 0.8$, where $p_\text{spu}$ is $0.9$ and $1$. Find a
# world with the same pooled law in which it fails.
# ```

# %% tags=["solution"]
difference = pooled_law("x1", 0.8, [0.9, 1]) - pooled_law("x2", 0.95, [0.7, 0.9])
report.say(
    "Make $X_2$ the cause, with the mean agreement $0.95$, and give $X_1$ any two agreements that "
    "average to $0.8$. The total variation between the pooled laws is "
    f"{abs(difference).sum() / 2}. The rule distrusts $X_2$ in both worlds, and in this one it throws "
    "away the cause."
)
