# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Why pooled data are not enough
#
# The methods so far were told which environment each row came from. Often nobody recorded that:
# the data arrive *pooled*, as one table of features and labels. Could a clever learner recover the
# environments from the table itself, and then the invariant features?
#
# {cite:t}`lin2022`, the ZIN paper, show that it cannot. Two worlds can disagree about which feature
# is invariant and still produce exactly the same pooled data.

# %% tags=["parameters"]
# fmt: off
rows: int = 1000  # Rows in each data set given to the learner {min: 100, max: 100000, paper: 10000}
datasets: int = 200  # Data sets drawn from each world {min: 20, max: 5000, paper: 2000}
draws: int = 20000  # Rows made by Theorem 1's construction {min: 5000, max: 1000000, paper: 200000}
seed: int = 0  # Random seed {min: 0}
# fmt: on

# %% tags=["hide-input"]
import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import special, stats
from scipy.optimize import elementwise

from invlab import report
from invlab.theory import FiniteModel, agree, examples

report.setup()
rng = np.random.default_rng(seed)
enough = draws >= 20_000  # With fewer rows, noise could exceed the tolerances below.
worlds = {"A": examples.example_1(), "B": examples.example_1(swapped=True)}

# %% tags=["hide-input"]
fig, axes = plt.subplots(1, 2, sharey=True, figsize=(7, 2.9))
for ax, (name, world) in zip(axes, worlds.items(), strict=True):
    for j, feature in enumerate(("x1", "x2")):
        joint = world.marginal("z", feature, "y").reshape(2, 2, 2).astype(float)
        matches = np.trace(joint, axis1=1, axis2=2)
        role = "invariant" if feature in world.invariant else "spurious"
        bars = ax.bar(
            np.arange(3) + 0.38 * (j - 0.5), [*2 * matches, matches.sum()], 0.36
        )
        bars.set_label(f"$X_{j + 1}$ ({role})")
        ax.bar_label(bars, fmt="%.1f")
    ax.set_xticks(range(3), ["$e = 1$", "$e = 2$", "pooled"])
    ax.set(title=f"World {name}", ylim=(0, 1.22), yticks=[0, 0.5, 1])
    ax.legend(ncols=2, loc="upper center")
axes[0].set_ylabel("Pr(feature = label)")
report.figure(
    fig,
    "Environment by environment, the two worlds are easy to tell apart. Pooled, they are the same.",
    alt="Two bar charts. In world A the first feature agrees with the label 80% of the time in both "
    "environments, and the second 70% and 90%. World B swaps them. All pooled bars are at 80%.",
)

# %% [markdown]
# ## Two worlds
#
# In the ZIN paper's running example, the *invariant* features $X_\text{inv}$ are the direct causes of the label $Y$,
# and the *spurious* features $X_\text{spu}$ are its effects:
#
# $$
# Y = \psi(X_\text{inv}, \text{noise}), \qquad X_\text{spu} = \psi_e(Y, \text{noise}).
# $$ (eq-impossibility-model)
#
# The mechanism $\psi$ is the same everywhere, while $\psi_e$ changes with the environment $e$.
#
# ```{prf:example} Two worlds with one pooled law
# :label: impossibility-example
# :nonumber:
#
# *Example 1 of the ZIN paper.*
# All variables are bits, and there are two equally likely environments. In **world A**, $X_1$ is a
# fair coin, $Y$ copies $X_1$ with probability $p_\text{inv} = 0.8$, and $X_2$ copies $Y$ with
# probability $p_\text{spu} = 0.7$ in the first environment and $0.9$ in the second. **World B** is
# the same with $X_1$ and $X_2$ exchanged. Both give the same pooled law of $(X_1, X_2, Y)$.
# ```
#
# To see why, note that in either world $Y$ is a fair coin, and each feature is $Y$ with an
# independent chance of a flip. Pooling averages $0.7$ and $0.9$ to $0.8$, so both features are
# flipped one time in five. We check this twice: on the exact tables, and on rows made by running
# each world's mechanisms in their causal order.


# %%
def sample(world, n, p_spu=(0.7, 0.9)):
    cause = rng.integers(2, size=n)
    y = cause ^ (rng.random(n) > 0.8)
    effect = y ^ (rng.random(n) > rng.choice(p_spu, n))
    return (cause, effect, y) if world == "A" else (effect, cause, y)


# A table's axes are z, invariant, spurious, y; put both worlds in the order x1, x2, y.
pooled = {"A": worlds["A"].table.sum(0), "B": worlds["B"].table.sum(0).swapaxes(0, 1)}

# %% tags=["hide-input"]
patterns = {
    "both agree with Y": (0, 0),
    "only X₁ agrees": (0, 1),
    "only X₂ agrees": (1, 0),
    "neither agrees": (1, 1),
}
shares = pd.DataFrame({"printed": [0.64, 0.16, 0.16, 0.04]}, index=list(patterns))
gaps = []
for name, law in pooled.items():
    exact = [law[a, b, 0] + law[1 - a, 1 - b, 1] for a, b in patterns.values()]
    x1, x2, y = sample(name, draws)
    counts = np.bincount(2 * (x1 ^ y) + (x2 ^ y), minlength=4)
    shares[f"{name}, exact"], shares[f"{name}, sampled"] = (
        list(map(str, exact)),
        counts / draws,
    )
    gaps.append(abs(counts / draws - shares["printed"]).max())
report.table(
    shares, "The pooled law in the two worlds.", budget=f"{draws:,} rows a world"
)
report.claim(
    "zin/example-1",
    statement="Example 1's two worlds have the same pooled distribution.",
    printed="0.64, 0.16, 0.16, 0.04 in both",
    measured=f"{', '.join(map(str, exact))}; the samples are within {max(gaps):.4f}",
    criterion="The exact tables are equal and give the printed values; both samples are within 0.015 of them",
    holds=(pooled["A"] == pooled["B"]).all()
    and list(map(float, exact)) == list(shares["printed"])
    and max(gaps) <= 0.015,
    decisive=enough,
)

# %% [markdown]
# ## One learner, two worlds
#
# A *learner* is any rule, random or not, that turns a pooled data set into a classifier. It sees
# the same kind of data in both worlds, so it behaves in the same way. That has a price.
#
# ```{prf:proposition} No learner is safe in both worlds
# :label: impossibility-price
# :nonumber:
#
# Test in a new environment with $p_\text{spu} = 0.2$. For every learner and every sample size, the
# expected test errors in world A and in world B add up to 1. So one of them is at least $1/2$,
# although in each world the invariant feature alone has error $0.2$.
# ```
#
# At that test environment the two worlds show the same features and demand opposite answers.
#
# ```{admonition} Proof
# :class: dropdown
#
# Write $a_p(u, v)$ for $p$ if $u = v$ and $1 - p$ otherwise. The test laws are
#
# $$
# \begin{aligned}
# \Pr\nolimits_A(x_1, x_2, y) &= \tfrac12\, a_{0.8}(x_1, y)\, a_{0.2}(x_2, y), \\
# \Pr\nolimits_B(x_1, x_2, y) &= \tfrac12\, a_{0.2}(x_1, y)\, a_{0.8}(x_2, y).
# \end{aligned}
# $$
#
# Since $a_p(u, 1 - v) = a_{1-p}(u, v)$, we have $\Pr_B(x_1, x_2, 1 - y) = \Pr_A(x_1, x_2, y)$. A
# fixed classifier is therefore wrong in B exactly as often as it is right in A. The training data
# have one law in both worlds, so the learner's output has one law too. Average over it. $\square$
# ```
#
# Here is a learner that commits itself: it keeps whichever feature agrees with the label more often.

# %%
errors = {name: [] for name in worlds}
for name in worlds:
    for _ in range(datasets):
        *features, y = sample(name, rows)
        kept = np.argmax([np.mean(x == y) for x in features])
        *features, y = sample(name, rows, p_spu=[0.2])
        errors[name].append(np.mean(features[kept] != y))

# %% tags=["hide-input"]
fig, ax = plt.subplots(figsize=(7, 2.2))
for i, (name, found) in enumerate(errors.items()):
    ax.scatter(
        found, i + rng.uniform(-0.25, 0.25, datasets), s=6, alpha=0.4, color="#777777"
    )
    ax.plot(np.mean(found), i, "D", color=report.PALETTE[1])
    ax.text(np.mean(found), i + 0.35, f"mean {np.mean(found):.2f}", ha="center")
    ax.text(0, i, f"World {name} ", ha="right", va="center")
ax.set(
    xlim=(0, 1),
    ylim=(1.6, -0.5),
    yticks=[],
    xlabel=r"test error at $p_\mathrm{spu} = 0.2$",
)
report.figure(
    fig,
    "Each dot is one data set. Sampling noise decides which feature the learner keeps, so it is "
    "right in about half of the data sets from either world. More rows would not help.",
    alt="For both worlds, test errors form two clusters, at 0.2 and at 0.8, with a mean near 0.5.",
    budget=f"{datasets:,} data sets of {rows:,} rows from each world",
)

# %% [markdown]
# ## Every distribution has a second explanation
#
# Example 1 looks tuned, because $0.7$ and $0.9$ average to exactly $0.8$. No tuning is needed.
#
# ```{prf:theorem} The roles can be exchanged
# :label: impossibility-theorem
# :nonumber:
#
# *Theorem 1 of the ZIN paper.* Take any pooled law of real-valued
# $(X_\text{inv}, X_\text{spu}, Y)$. Pick one invariant feature $X_j$, and let $V$ be all the other
# features, the spurious ones included. Suppose that $Y$ depends on $X_\text{spu}$, given the rest
# of $V$. There are functions
# $g'$ and $h'$ and independent uniform noises $U_1, U_2$ such that
#
# $$
# Y' = g'(V, U_1), \qquad X_j' = h'(V, Y', U_2)
# $$
#
# gives $(V, Y', X_j')$ the law of $(V, Y, X_j)$. In this second process a spurious feature is a
# cause of the label, and $X_j$ is not.
# ```
#
# A joint law can be factorised in any order, and every order can be read as a causal story.
#
# ```{admonition} Proof
# :class: dropdown
#
# For a distribution function $F$, let $F^{-1}(u) = \inf\{t : F(t) \ge u\}$. Because $F$ is
# increasing and right-continuous, $F^{-1}(u) \le t$ if and only if $u \le F(t)$. Hence
# $\Pr(F^{-1}(U) \le t) = F(t)$ for uniform $U$, whether $F$ is continuous or has jumps.
#
# Let $g'(v, \cdot)$ be this inverse for the law of $Y$ given $V = v$, and $h'(v, y, \cdot)$ the
# inverse for the law of $X_j$ given $V = v$ and $Y = y$. The new process draws $V$ from its own
# law, then $Y'$ from $\Pr(y \mid v)$, then $X_j'$ from $\Pr(x_j \mid v, y)$. By the chain rule
# their product is $\Pr(v, y, x_j)$.
#
# If $g'$ ignored $X_\text{spu}$, then $Y'$ would be independent of it given the rest of $V$, which
# we excluded. And $X_j'$ is drawn after $Y'$, so it is no cause of it. $\square$
# ```
#
# Three [remarks on the paper's text](#erratum-construction).
#
# - **What the last draw conditions on.** The paper's function for $X_j'$ takes all of $V$, as ours
#   does. But one right-hand side of its proof lists only $Y$ and $X_\text{spu}$. Below we call that
#   the *short* recipe, and show that the other causes are needed.
# - **The hypothesis.** The paper writes "$P(X_s, Y) \ne 0$", which we read as the dependence above.
#   The construction itself needs nothing.
# - **The new effect depends on $V$** as well as on $Y'$, so the second process is not of the form
#   {eq}`eq-impossibility-model`. It is within the paper's general causal model, which is all that the
#   theorem promises. Only the pooled law is reproduced.
#
# ### On tables
#
# The chain rule is one line. `reverse` returns the second process's law, with `x1` as $X_j$.


# %%
def reverse(model, last_given):
    others = model.features[1:]
    return (
        model.marginal(*others)
        * model.conditional("y", others)
        * model.conditional("x1", last_given)
    )


def parity(z, x1, x2, y, x3):
    return agree(y, x1 ^ x2, 0.8) * agree(x3, y, [0.7, 0.9][z]) / 8


tables = {
    "Example 1 (one cause)": worlds["A"],
    "parity (two causes)": FiniteModel(
        parity, invariant=["x1", "x2"], spurious=["x3"]
    ),
}

# %% [markdown]
# In the parity model the label is a noisy copy of $X_1 \oplus X_2$, the exclusive or of two fair
# bits. We compare laws by *total variation*: the largest difference between the probabilities
# that they give to one event.


# %% tags=["hide-input"]
def distances(model):
    recipes = {
        "short": ["y", *model.spurious],
        "full": ["y", *model.features[1:]],
    }
    target = model.marginal(*model.features, "y")
    return {
        name: abs(reverse(model, given) - target).sum() / 2
        for name, given in recipes.items()
    }


exact_distance = {name: distances(model) for name, model in tables.items()}
random_models = [examples.random_model(rng) for _ in range(datasets)]
largest = {
    causes: pd.DataFrame(
        [distances(m) for m in random_models if len(m.invariant) == causes]
    ).max()
    for causes in (1, 2)
}
shown = pd.DataFrame(exact_distance).T.map(str)
shown.loc["random, one cause (largest)"] = largest[1].map("{:.2g}".format)
shown.loc["random, two causes (largest)"] = largest[2].map("{:.2g}".format)
report.table(
    shown,
    "Total variation between the original law and the reversed process. The first two rows are "
    "exact; in the others, values near 1e-16 are rounding.",
    budget=f"{datasets:,} random tables",
)

# %% [markdown]
# The parity row can be checked by hand. Given $Y$ and $X_3$ but not $X_2$, the bit $X_1$ is a fair
# coin. So the short recipe makes $Y = X_1 \oplus X_2$ half of the time, in place of four times
# in five.
#
# ### On continuous variables
#
# Let $X_1$ and $X_2$ be independent standard normals, $Y = X_1 + X_2 + \text{noise}$ and
# $X_3 = a_e Y + \text{noise}$, with noise of standard deviation $0.5$ and $a_e = 0.2$ or $1.5$.
# Pooled, this is a mixture of two Gaussians, and so is every conditional law. `redraw` inverts the
# conditional distribution function numerically, at a fresh uniform number, as the proof does.

# %% tags=["hide-input"]
NAMES = ["x1", "x2", "y", "x3"]
# Each variable as a combination of four independent standard normals, in each environment.
mixing = np.array(
    [
        [[1, 0, 0, 0], [0, 1, 0, 0], [1, 1, 0.5, 0], [a, a, a / 2, 0.5]]
        for a in (0.2, 1.5)
    ]
)


def original(n):
    values = np.einsum(
        "nij,nj->ni", mixing[rng.integers(2, size=n)], rng.normal(size=(n, 4))
    )
    return pd.DataFrame(values, columns=NAMES)


def redraw(name, given):
    i, known, values = (
        NAMES.index(name),
        [NAMES.index(v) for v in given],
        given.to_numpy(),
    )
    evidence, means, spreads = [], [], []
    for covariance in mixing @ mixing.mT:
        block = covariance[np.ix_(known, known)]
        slope = np.linalg.solve(block, covariance[known, i])
        evidence.append(stats.multivariate_normal(cov=block).logpdf(values))
        means.append(values @ slope)
        spreads.append(np.sqrt(covariance[i, i] - covariance[i, known] @ slope))

    def excess(t, u, share, first, second):
        below = (
            special.ndtr((t - first) / spreads[0]),
            special.ndtr((t - second) / spreads[1]),
        )
        return share * below[0] + (1 - share) * below[1] - u

    arguments = (
        rng.random(len(values)),
        special.expit(evidence[0] - evidence[1]),
        *means,
    )
    return elementwise.find_root(excess, (-50.0, 50.0), args=arguments).x


# %%
truth = original(draws)
causes = original(draws)[["x2", "x3"]]
labelled = causes.assign(y=redraw("y", causes))
full = labelled.assign(x1=redraw("x1", labelled))
short = labelled.assign(x1=redraw("x1", labelled[["y", "x3"]]))

# With x2 unobserved there is one invariant feature, and the two recipes coincide.
single = causes[["x3"]].assign(y=redraw("y", causes[["x3"]]))
single = single.assign(x1=redraw("x1", single))

# %% tags=["hide-input"]
fig, axes = plt.subplots(2, 3, sharex="row", sharey="row", figsize=(7, 4.4))
panels = {
    "original process": truth,
    "reversed": full,
    "reversed, short recipe": short,
}
for (top, bottom), (title, data), color in zip(
    axes.T, panels.items(), report.PALETTE, strict=False
):
    top.scatter("y", "x3", data=data[:2000], s=3, alpha=0.35, color=color)
    bottom.scatter("x1", "x2", data=data[:2000], s=3, alpha=0.35, color=color)
    top.set(title=title, xlabel="$Y$")
    bottom.set(title=f"correlation {data.x1.corr(data.x2):z.2f}", xlabel="$X_1$")
axes[0, 0].set_ylabel("$X_3$")
axes[1, 0].set_ylabel("$X_2$")
report.figure(
    fig,
    "The reversed process makes the label from the spurious feature, yet reproduces the data. The "
    "short recipe also gets the top row right, but correlates two causes that are independent.",
    alt="Six scatter plots. The top three show the same crossed pattern. Below, the original and "
    "reversed clouds are round, and the short recipe's is tilted.",
    budget=f"{draws:,} rows, of which 2,000 are shown",
)


# %% tags=["hide-input"]
def distance(data):
    """The largest gap between two distribution functions, over 20 random projections."""
    directions = rng.normal(size=(data.shape[1], 20))
    ours, theirs = (
        data.to_numpy() @ directions,
        truth[data.columns].to_numpy() @ directions,
    )
    return stats.ks_2samp(ours, theirs, method="asymp").statistic.max()


d_single, d_full, d_short = map(distance, (single, full, short))
one, two = exact_distance.values()
test = (
    "Total variation is 0 on the exact table and below 1e-12 on the random ones. On the continuous "
    "model, the Kolmogorov–Smirnov distance is at most 0.03 in each of 20 projections"
)
report.claim(
    "zin/theorem-1/one-cause",
    statement="With one invariant feature, a process with the roles exchanged gives the same law.",
    printed="The same joint distribution",
    measured=f"Total variation {one['full']} on Example 1; distance {d_single:.3f} on the "
    "continuous model",
    criterion=test,
    holds=one["full"] == 0 and largest[1]["full"] < 1e-12 and d_single <= 0.03,
    decisive=enough,
)
report.claim(
    "zin/theorem-1/several-causes",
    statement="The construction extends to several invariant features.",
    printed="The new effect is a function of the new causes, the label and noise",
    measured=f"Total variation {two['full']} on the parity model; distance {d_full:.3f} on the "
    f"continuous one. The short recipe gives {two['short']} and {d_short:.3f}",
    criterion=test,
    holds=two["full"] == 0 and largest[2]["full"] < 1e-12 and d_full <= 0.03,
    decisive=enough,
    erratum="erratum-construction",
)

# %% [markdown]
# ## What the theorem does not say
#
# It does not say that inferring environments never works. The second process may be far less
# natural than the first, and a method that assumes linear mechanisms, or that the spurious feature
# is the stronger one, may well choose correctly. The theorem says that the *assumption* is then
# doing the work, and that the pooled data cannot vouch for it. The alternative is to observe
# something more, which is the subject of [the next chapter](identifiability.py).
#
# ## Exercises
#
# ```{exercise}
# :label: ex-impossibility-1
#
# There are 16 classifiers of two bits. For each, find the worst test error over
# $p_\text{spu} \in [0, 1]$ in each world. Can one of them beat a coin in both?
# ```


# %% tags=["solution"]
def worst_error(answers, swapped):
    guess = np.reshape(answers, (2, 2)).T if swapped else np.reshape(answers, (2, 2))
    # The error is linear in p_spu, so the worst case is at 0 or 1: one environment for each.
    laws = 2 * examples.example_1(p_spu=(0, 1), swapped=swapped).table
    return (laws * (guess[..., None] != [0, 1])).sum((1, 2, 3)).max()


worst = [
    [worst_error(f, s) for s in (False, True)]
    for f in itertools.product((0, 1), repeat=4)
]
in_a, in_b = min(worst)
report.say(
    f"No. The best classifier for world A has worst error {in_a} there and {in_b} in world B. "
    f"The lowest worst error over both worlds is {min(map(max, worst))}, which a constant guess "
    "already achieves."
)

# %% [markdown]
# ```{exercise}
# :label: ex-impossibility-2
#
# Change world A so that $p_\text{spu}$ is $0.9$ and $1$. The spurious feature is now the stronger
# one. Find a world B of the same form, with $X_2$ invariant, that has the same pooled law.
# ```

# %% tags=["solution"]
world_a = examples.example_1(p_inv=(0.8, 0.8), p_spu=(0.9, 1))
world_b = examples.example_1(p_inv=(0.95, 0.95), p_spu=(0.7, 0.9), swapped=True)
gap = abs(world_a.table.sum(0) - world_b.table.sum(0).swapaxes(0, 1)).sum() / 2
report.say(
    "Give $X_2$ the mean agreement, $0.95$, in both environments, and give $X_1$ any two "
    f"agreements that average to $0.8$. The total variation between the pooled laws is {gap}. "
    "The rule “distrust the stronger feature” is right in one of these worlds and wrong in the other."
)
