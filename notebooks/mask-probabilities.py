# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # How often AND-mask blocks a spurious feature (Theorems 4.1 and 4.2)
#
# AND-mask {cite:p}`parascandolo2020` holds a vote before every step of training. Each environment
# says whether it wants a weight to go up or down, and the weight moves only if enough of them
# agree. A spurious feature pulls in different directions in different environments, so it should
# lose the vote. But a few environments can all agree by chance.
#
# {cite:t}`debartolomeis2022`, the unit-tests paper, work out the odds on a problem simple enough to
# solve. The whole argument is that **on a spurious weight the environments vote like fair coins,
# and on the invariant weight they vote alike**. We will see why, replace the paper's bound by the
# exact probability, and then train to see whether it comes true.
#
# The first four parameters set the case that we follow through the chapter. Whatever values you
# choose, the verdicts also cover the cases that decide the paper's claims.

# %% tags=["parameters"]
# fmt: off
n_envs: int = 3  # Environments that vote {min: 2, max: 30}
tau: float = 1.0  # Agreement τ that a weight needs in order to move {min: 0.01, max: 1}
w_inv: float = -5.0  # Invariant weight at which Theorem 4.1 is tested {min: -50, max: 50}
dim_spu: int = 10  # Spurious features in that test, each with its own vote {min: 1, max: 30}
rows: int = 200  # Rows in each environment {min: 50, max: 5000, paper: 500}
datasets: int = 100  # Data sets for each estimate {min: 20, max: 2000, paper: 200}
steps: int = 400  # Steps of gradient descent {min: 400, max: 5000}
lemma_rows: int = 100000  # Rows for Lemma A.1 {min: 1000, max: 2000000, paper: 1000000}
largest: int = 150  # Most environments in the search {min: 5, max: 1000, paper: 500}
# fmt: on

# %%
import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
import torch
from scipy.stats import binom

from invlab import report, theory
from invlab.engine import Batch, Dataset, GradientDescent, Linear
from invlab.methods import ANDMask
from invlab.problems.unit_tests import Example3
from invlab.report import diagrams, sliders

report.setup()
enough = datasets >= 100 and rows >= 200  # A smaller run decides no rate.


# %% tags=["hide-input"]
def chances(n, threshold):
    tail = theory.hoeffding_tail(n, threshold)
    return {
        "exact": 1 - theory.mask_pass_probability(n, threshold),
        "printed bound": 1 - tail,
        "repaired bound": max(0, 1 - 2 * tail),
    }


def judge(n, threshold):
    exact, printed, _ = chances(n, threshold).values()
    return "The printed bound fails." if exact < printed else "Both bounds hold."


sliders.explore(
    chances,
    across=sliders.Axis("environments", 1, 40, 1, initial=3),
    family=sliders.Axis("threshold τ", 0, 1, 0.05, initial=0.5),
    y_label="Pr(the spurious weight is blocked)",
    y_range=(-0.02, 1.02),
    remark=judge,
    caption="Where we are going: the chance that AND-mask blocks a spurious weight, with the lower "
    "bound that the paper prints and our repair of it. The chance tends to 1 for any τ > 0, often in "
    "a zigzag, because a vote among few environments has few possible outcomes. "
    "Try τ = 1 with three environments.",
    alt="A zigzag curve rises towards 1 as environments are added, with two smooth bounds below it.",
)

# %% [markdown]
# ## Example 3: a faint signal beside a loud one
#
# *Example 3* of {cite:t}`aubin2021` has two equally likely classes, $y = 0$ and $y = 1$. Like the
# paper, we take one invariant and one spurious feature. In environment $e$, class 0 is a round
# Gaussian cloud with centre $c_e$, and class 1 is its mirror image through the origin:
#
# $$
# \begin{aligned}
# x &\sim \mathcal{N}\big((1 - 2y)\, c_e,\; s^2 I\big), \\
# c_e &= (\mu_\text{inv}, \mu_e).
# \end{aligned}
# $$
#
# The invariant signal $\mu_\text{inv} = 0.1$ (the paper's $\gamma$) is the same everywhere, but it
# is faint beside the noise, $s = 0.1$. The spurious signal $\mu_e$ is drawn from
# $\mathcal{N}(0, 1)$, once for each of the $n_\text{env}$ environments. So it is usually much
# louder, and it is as likely to be negative as positive. We draw many data sets, each with its own
# $\mu_e$, and look at one of them.


# %%
def problem(n, rows=rows, dim_spu=1):
    return Example3(n_envs=n, dim_inv=1, dim_spu=dim_spu, samples=rows)


def draw(problem):
    return (problem.sample(seed).train for seed in range(datasets))


example, mu = problem(n_envs).sample(2).train, np.ravel(problem(n_envs).parameters(2))

# %% tags=["hide-input"]
fig, axes = plt.subplot_mosaic("dd;01", figsize=(6.2, 4.2), height_ratios=[1, 3.4])
inv, spu = r"$x_\mathrm{inv}$", r"$x_\mathrm{spu}$"
diagrams.causal(
    {inv: (0, 0), "$y$": (1, 0), spu: (2, 0)},
    [("$y$", inv, r"$\pm\mu_\mathrm{inv}$")],
    changing=[("$y$", spu, r"$\pm\mu_e$")],
    ax=axes["d"],
)
for e in (0, 1):
    ax, x = axes[str(e)], example.x[example.env == e][:300].numpy()
    y = [f"y = {label:.0f}" for label in example.y[example.env == e][:300]]
    sns.scatterplot(x=x[:, 0], y=x[:, 1], hue=y, style=y, s=16, legend=not e, ax=ax)
    ax.set(title=f"$\\mu_{e + 1} = {mu[e]:.2f}$", xlabel=inv, ylabel=spu)
    ax.set(xlim=(-0.5, 0.5), ylim=(-1, 1))
report.figure(
    fig,
    "The label moves both features, but the dashed arrow changes with the environment. Class 0 lies "
    "a little to the right in every environment. It lies above class 1 in the first of these two, and "
    "below it in the second.",
    alt="A diagram with arrows from the label to both features, above two scatter plots in which the "
    "classes swap places vertically but not horizontally.",
)

# %% [markdown]
# The paper's notation leaves open whether $0.1$ is the noise's standard deviation or its variance.
# Its Table 1 [settles that](#erratum-noise). There, with five invariant features, an *Oracle* that
# cannot use the spurious ones has an error of $0.01$. We should get the same from the sign of their
# sum.

# %%
five = Example3(dim_inv=5, samples=10_000).sample(0).test
oracle = ((five.x[:, :5].sum(1) < 0) != five.y).double().mean().item()

# %% tags=["remove-input"]
report.claim(
    "unit-tests/example-3",
    statement="In Example 3, the invariant features alone allow the error of Table 1's Oracle.",
    printed="0.01",
    measured=f"{oracle:.4f} for the sign of their sum, on {len(five.y):,} rows with s = 0.1",
    criterion="The error rounds to 0.01",
    holds=round(oracle, 2) == 0.01,
    erratum="erratum-noise",
)

# %% [markdown]
# ## AND-mask from scratch
#
# The model is logistic regression without a bias. It gives class 1 the probability
# $\sigma(w^\top x)$, where $\sigma(t) = 1/(1 + e^{-t})$. Class 1 lies on the left, so we hope to
# end at an *invariant solution*: $w_\text{spu} = 0$ and $w_\text{inv} < 0$.
#
# The gradient of one row's loss is the model's error on that row, times the row. Environment $e$
# takes the mean over its $n$ rows:
#
# $$
# g_e = \frac1n \sum_{i \in e} \big(\sigma(w^\top x_i) - y_i\big)\, x_i .
# $$
#
# Its *vote* on weight $j$ is the sign of $g_{e,j}$. The *agreement* is the size of the mean vote,
# which is 1 if the environments are unanimous and 0 if they are evenly split:
#
# $$
# a_j = \Big|\frac{1}{n_\text{env}} \sum_e \operatorname{sign}(g_{e,j})\Big| .
# $$
#
# The *mask* $m_j$ is 1 if $a_j \ge \tau$, and 0 otherwise, in which case we call the weight
# *blocked*. AND-mask is gradient descent on the mean gradient $\bar g$, with each component
# multiplied by its mask. It starts from $w = 0$, so a feature is ignored until it wins a vote. Each
# formula is a line or two of torch.


# %%
def gradients(data, w):
    """One row for each environment, and one column for each weight."""
    x, w = data.x.double(), torch.as_tensor(w, dtype=torch.double)
    errors = torch.sigmoid(x @ w) - data.y
    return (errors[:, None] * x).reshape(data.n_envs, -1, len(w)).mean(1)


def agreement(g):
    return g.sign().mean(0).abs()


def and_mask(data, tau, steps, lr=20):
    w = torch.zeros(data.dim, dtype=torch.double)
    for _ in range(steps):
        g = gradients(data, w)
        mask = agreement(g) >= tau
        w -= lr * mask * g.mean(0)
    return w


# %% [markdown]
# You can predict the first vote by hand. At $w = 0$ the model says $1/2$ for every row. Its error
# is $+1/2$ on class 0, whose mean is $c_e$, and $-1/2$ on class 1, whose mean is $-c_e$. Both
# classes therefore contribute $c_e/2$, so $g_e$ should be near $(0.05, \mu_e/2)$.

# %%
first_gradients = gradients(example, [0, 0])
first_agreement = agreement(first_gradients)

# %% tags=["hide-input"]
votes_table = pd.DataFrame(first_gradients.numpy(), columns=["invariant", "spurious"])
votes_table["μ / 2"] = mu / 2
votes_table.index = [f"environment {e + 1}" for e in range(n_envs)]
fate = "moves too" if first_agreement[1] >= tau else "is blocked"
report.table(
    votes_table[:6],
    f"The gradients at w = 0{' in the first six environments' * (n_envs > 6)}. The agreement of the "
    f"{n_envs} environments is {first_agreement[0]:.2f} on the invariant weight and "
    f"{first_agreement[1]:.2f} on the spurious one. At τ = {tau:g} the invariant weight moves, and "
    f"the spurious one {fate}.",
    budget=f"{rows:,} rows an environment",
)

# %% [markdown]
# Later we will train hundreds of models, which the library's `ANDMask` does all at once. By default
# it uses Adam and a bias, so we ask for plain gradient descent and hold the bias at zero, as the
# paper's analysis does. The result has an axis for the steps, one for the two weights and one for
# the data sets.


# %%
def train(data, tau, steps=steps):
    batch = Batch(data, range(len(data)), model=Linear())
    no_bias = torch.tensor([[1], [1], [0]])
    method = ANDMask(tau=tau)
    fitted = batch.descend(
        lambda stats: method.direction(stats) * no_bias,
        GradientDescent(torch.zeros(3, len(data)), lr=20),
        steps,
        record=range(steps + 1),
    )
    return np.array([model.weights[:2].numpy() for model in fitted.history.values()])


# %% [markdown]
# The two must agree. We compare them on six data sets of three environments, and make sure that the
# mask has blocked the spurious weight in some of those and passed it in others.

# %%
six = [problem(3, rows=100).sample(seed).train for seed in range(6)]
ours = np.transpose([and_mask(data, tau=1, steps=30).tolist() for data in six])
theirs = train(six, tau=1, steps=30)[-1]
assert np.allclose(ours, theirs, atol=1e-3)
assert 0 < np.count_nonzero(ours[1]) < 6

# %% tags=["remove-input"]
report.say(
    f"After 30 steps, their weights differ by at most {abs(ours - theirs).max():.0e}. The spurious "
    f"weight is still exactly zero in {(ours[1] == 0).sum()} of the six. For a model of your own, "
    "`invlab.functional.and_mask_backward` takes the same vote."
)

# %% [markdown]
# ## Lemma A.1: the gradient with unlimited data
#
# To predict the votes away from $w = 0$, we need the gradient there. With many rows, a mean over
# the rows becomes an average over the Gaussian clouds, and the symmetry between the two classes
# makes that average simple.
#
# ```{prf:lemma} The population gradient
# :label: mask-probabilities-gradient
# :nonumber:
#
# *Lemma A.1 of the unit-tests paper.* Let $\mathbb{E}_\pm$ average over
# $x \sim \mathcal{N}(\pm c_e, s^2 I)$, and write $f = w^\top x$. As the number of rows grows, $g_e$
# converges almost surely to the *population gradient*
#
# $$
# \tfrac12 \big(c_e + \mathbb{E}_+[\sigma(f)\, x] + \mathbb{E}_-[\sigma(f)\, x]\big).
# $$
#
# This simplifies to
#
# $$
# c_e\, \mathbb{E}_+[\sigma(f)] + s^2 w\, \mathbb{E}_+[\sigma'(f)] .
# $$ (eq-mask-probabilities-gradient)
# ```
#
# The second form extends the paper's equation (14), which is its spurious component at
# $w_\text{spu} = 0$. The rest of the chapter is read off it. Both of its averages are
# positive numbers. The first term points along the centre $c_e$, and is large while the model is
# often wrong. The second points along $w$, so descent shrinks the weights: a large weight also
# magnifies the noise.
#
# ```{admonition} Proof
# :class: dropdown
#
# A row's gradient, $(\sigma(f) - y)\, x$, is no longer than $x$, so it has a mean. By the strong
# law of large numbers, $g_e$ tends to that mean. Half of the rows are in each class, which gives
#
# $$
# \tfrac12\, \mathbb{E}_+[\sigma(f)\, x] + \tfrac12\, \mathbb{E}_-[(\sigma(f) - 1)\, x] .
# $$
#
# As $\mathbb{E}_-[x] = -c_e$, this is the first form.
#
# Class 1 is the mirror image of class 0, so substitute $-x$ for $x$ in the second term. It becomes
# $\tfrac12\, \mathbb{E}_+[(1 - \sigma(-f))\, x]$. Since $1 - \sigma(-f) = \sigma(f)$, the two terms
# are equal, and their sum is $\mathbb{E}_+[\sigma(f)\, x]$.
#
# Now split $x$ into its centre $c_e$ and its noise $x - c_e$. The centre gives the first term of
# {eq}`eq-mask-probabilities-gradient`. For the noise, integration by parts against the Gaussian
# density (Stein's lemma) says that for a smooth, bounded function $u$ with a bounded gradient,
#
# $$
# \mathbb{E}_+[u(x)(x - c_e)] = s^2\, \mathbb{E}_+[\nabla u(x)] .
# $$
#
# Take $u(x) = \sigma(w^\top x)$, whose gradient is $\sigma'(f)\, w$. $\square$
# ```
#
# Both averages are integrals over the single number $f$, which `population_gradient` computes
# numerically. We compare it with the gradient on a large sample, at four values of $w$.

# %%
large = problem(2, rows=lemma_rows)
sample, centres = large.sample(0).train, [[0.1, *mu] for mu in large.parameters(0)]
points = [(0, 0), (-3, 0.5), (-20, 0), (10, -4)]
sampled = np.array([gradients(sample, w).numpy() for w in points])
exact = np.array([theory.population_gradient(w, centres) for w in points])

# %% tags=["hide-input"]
columns = {
    (weight, source): values[:, 0, j]
    for j, weight in enumerate(("invariant", "spurious"))
    for source, values in (("lemma", exact), ("sample", sampled))
}
report.table(
    pd.DataFrame(columns, index=[f"({a}, {b})" for a, b in points]).round(4) + 0,
    f"The gradient at four values of w, in an environment with μ = {centres[0][1]:.3f}.",
    budget=f"{lemma_rows:,} rows",
    digits=4,
)
report.claim(
    "unit-tests/lemma-a.1",
    statement="The sample gradient converges to the stated population gradient.",
    printed="The formula of Lemma A.1",
    measured=f"Largest difference {abs(sampled - exact).max():.1e}, over {len(points)} weight "
    f"vectors and 2 environments of {lemma_rows:,} rows",
    criterion="Every difference is under 0.005",
    holds=abs(sampled - exact).max() < 0.005,
    decisive=lemma_rows >= 100_000,
)

# %% [markdown]
# ## Theorem 4.1: the spurious weight is usually blocked
#
# Put $w_\text{spu} = 0$ in {eq}`eq-mask-probabilities-gradient`. The second term drops out of the
# spurious component, and what is left is $\mu_e$ times a positive number. So **each environment
# votes with the sign of its own $\mu_e$**, whatever $w_\text{inv}$ is. Those signs are independent
# fair coins.
#
# The rest is counting. Three coins can fall in eight ways, and two of those are unanimous. So with
# three environments and $\tau = 1$, the spurious weight gets through one time in four. In general,
# if $k$ of the votes are positive, the agreement is
#
# $$
# a(k) = |2k - n_\text{env}| \,/\, n_\text{env},
# $$
#
# and we add up the binomial probabilities of those $k$ that reach $\tau$.
#
# ```{prf:theorem} The spurious weight is usually blocked
# :label: mask-probabilities-spurious
# :nonumber:
#
# *Theorem 4.1 of the unit-tests paper, with a factor 2.* Fix any $w$ with $w_\text{spu} = 0$. With
# any number of rows, or with population gradients, the mask of the spurious weight is 1 with
# probability
#
# $$
# q(n_\text{env}, \tau) = 2^{-n_\text{env}} \sum_{k \,:\, a(k) \ge \tau} \binom{n_\text{env}}{k} .
# $$
#
# So the weight is blocked with probability
#
# $$
# 1 - q \;\ge\; 1 - 2\exp(-\tau^2 n_\text{env} / 2).
# $$
# ```
#
# The probability is over the draw of the environments and their rows. Training itself is not
# random.
#
# The words "any number of rows" go beyond the paper, and have a reason of their own. While the
# spurious weight is zero, the model does not look at $x_\text{spu}$. Change the sign of that
# feature throughout one environment, and the environment's vote flips while nothing else changes.
# The flipped data are just as likely as the original, so the vote is fair.
#
# ```{admonition} Proof
# :class: dropdown
#
# **The votes are fair coins.** With $w_\text{spu} = 0$, environment $e$ votes with the sign of
#
# $$
# \sum_{i \in e} \big(\sigma(w_\text{inv}\, x_{\text{inv},i}) - y_i\big)\, x_{\text{spu},i} .
# $$ (eq-mask-probabilities-vote)
#
# Condition on all the labels and invariant features, which fixes the brackets. The environments'
# spurious columns are then independent. Each has the same law as its negative, because $\mu_e$ and
# the noise are symmetric about zero. So the sums are independent, symmetric and almost surely not
# zero. With population gradients, the vote is the sign of $\mu_e$, as we saw. Either way the votes
# are independent and fair, so the number $k$ of positive ones is binomial, which gives $q$.
#
# **The bound.** Hoeffding's inequality says that the mean of $n_\text{env}$ independent fair signs
# is at least $\tau$ with probability at most $\exp(-\tau^2 n_\text{env} / 2)$. The same holds for
# its being at most $-\tau$. The mask is 1 in both cases, so we add the two. $\square$
# ```
#
# In code, the sum is over the values of $k$ whose mean vote is far enough from zero. The library's
# `mask_pass_probability` takes the same sum in exact integers.

# %%
k = np.arange(n_envs + 1)
mean_vote, chance = (2 * k - n_envs) / n_envs, binom.pmf(k, n_envs, 0.5)
q = chance[abs(mean_vote) >= tau].sum()
assert np.isclose(q, theory.mask_pass_probability(n_envs, tau), atol=0)

# %% [markdown]
# Do real gradients vote like coins? We draw data sets with `dim_spu` spurious features, and take
# the gradients with every spurious weight at zero. By the same proof the votes on different
# features are independent, so each feature of each data set is a trial of its own. To study fewer
# environments, we keep only the first of them.

# %%
sizes = range(1, max(12, n_envs) + 1)
many = draw(problem(max(sizes), dim_spu=dim_spu))
weights = [w_inv] + [0] * dim_spu
votes = torch.cat([gradients(data, weights)[:, 1:].sign() for data in many], dim=1)


def blocked(n, tau):
    """The share of the trials in which the first n environments block the weight."""
    return (agreement(votes[:n]) < tau).double().mean().item()


positive = (votes[:n_envs] > 0).sum(0).numpy()  # k, in each trial.
seen = np.bincount(positive, minlength=n_envs + 1) / len(positive)

# %% tags=["hide-input"]
trials = len(positive)
budget = (
    f"{datasets:,} data sets of {rows:,} rows an environment, so {trials:,} trials"
)
outcome = np.where(abs(mean_vote) >= tau, "gets through", "blocked")
inks = {"blocked": report.PALETTE[0], "gets through": report.PALETTE[1]}
fig, ax = plt.subplots(figsize=(6, 3.2))
bars = {"hue": outcome, "palette": inks, "native_scale": True, "dodge": False}
sns.barplot(x=mean_vote, y=chance, **bars, width=0.6, ax=ax)
ax.plot(mean_vote, seen, "ko", ms=4, label="real gradients")
ax.vlines([-tau, tau], 0, 1, "k", ":", lw=1, transform=ax.get_xaxis_transform())
ax.set(xlabel="mean vote on the spurious weight", ylabel="probability")
ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
report.figure(
    fig,
    f"The mean vote of {n_envs} fair coins (bars), and of real gradients (dots). The weight gets "
    f"through in both tails, at or beyond the dotted lines at ±τ. With τ = {tau:g}, that has "
    f"probability q = {q:.4g}, and happened in {1 - blocked(n_envs, tau):.1%} of the trials.",
    alt="A symmetric bar chart of the mean vote, with a dot near the top of each bar. The bars in "
    "both tails are orange.",
    budget=budget,
)

# %% [markdown]
# ### The missing factor 2
#
# The theorem's bound comes from *Hoeffding's inequality*: the mean of $n_\text{env}$ fair votes reaches $\tau$
# with probability at most $\exp(-\tau^2 n_\text{env}/2)$. That covers one tail.
# The picture has two, because the environments can agree to raise the weight or agree to
# lower it. The paper counts only one, and so [prints the bound without the factor
# 2](#erratum-hoeffding). (Its equation 18 also writes "mask $= 0$" for the event that the mask is
# 1.) Three environments and $\tau = 1$ are a counterexample. The weight is blocked with probability
# $0.75$, where the printed bound promises $1 - e^{-3/2} \approx 0.777$.
#
# Hoeffding's inequality is loose, so the missing factor often does no harm. To see when it does, we
# repeat the count for every number of environments, at two thresholds.

# %%
thresholds = sorted([tau, 1.0 if tau == 0.5 else 0.5])
rates = pd.DataFrame(
    {"environments": n, "tau": t, "measured": blocked(n, t)}
    for t in thresholds
    for n in sizes
)

# %% tags=["hide-input"]
rates = rates.join(pd.DataFrame(map(chances, rates.environments, rates.tau)))
fig, axes = plt.subplots(1, 2, sharey=True, figsize=(6.5, 3.5))
for ax, (threshold, part) in zip(axes, rates.groupby("tau"), strict=True):
    part = part.set_index("environments")
    sns.lineplot(part[list(chances(1, 1))], ax=ax)
    ax.plot(part["measured"], "k.", label="real gradients")
    wrong = part["exact"][part["exact"] < part["printed bound"]]
    ax.plot(wrong, "o", ms=11, mfc="none", color=report.PALETTE[1])
    ax.set(title=f"τ = {threshold:g}", ylabel="Pr(the spurious weight is blocked)")
    ax.locator_params("x", integer=True)
    ax.get_legend().remove()
fig.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=2)
report.figure(
    fig,
    f"Masks from real gradients are within {abs(rates.measured - rates.exact).max():.3f} of the exact "
    f"probability; a dot's standard error is at most {0.5 / trials**0.5:.3f}. Rings mark where the "
    "exact probability is below the printed lower bound.",
    alt="Two panels in which dots lie on the exact curve. The printed bound is above the curve at "
    "some numbers of environments; the repaired bound never is.",
    budget=budget,
    headline=True,
)
report.download(
    pd.DataFrame(votes.T.int().numpy(), columns=[f"environment {n}" for n in sizes]),
    "votes",
    "Every environment's vote on a spurious weight, with a row for each trial.",
)

# %% [markdown]
# We can also find *every* failure of the printed bound, although $\tau$ is continuous. Raising
# $\tau$ changes $q$ only when it passes one of the possible agreements, while the bound gets
# stricter all the time. So if the bound fails anywhere, it fails at one of those agreements. From
# there we solve for the smallest $\tau$ at which it still fails.

# %%
failures, repaired_failures = [], 0
for n in range(1, largest + 1):
    for margin in range(n, 0, -2):  # The majority's lead over the minority.
        passing = theory.mask_pass_probability(n, margin / n)
        tail = theory.hoeffding_tail(n, margin / n)  # exp(-τ² n / 2)
        repaired_failures += passing > 2 * tail
        if passing > tail:
            start = max((margin - 2) / n, np.sqrt(2 * np.log(1 / passing) / n))
            failures.append((n, margin, start))

# %% tags=["remove-input"]
no_ties = [n for n, margin, _ in failures if margin == 1]
others = [
    f"- {n} environments, with ${start:.4f} < \\tau \\le {margin / n:g}$\n"
    for n, margin, start in failures
    if margin > 1
]
report.say(
    f"Up to {largest} environments, the printed bound fails for {len(no_ties)} of the "
    f"{(largest + 1) // 2} odd numbers when $0 < \\tau \\le 1/n_\\text{{env}}$. An odd vote is never "
    f"tied, so such a threshold blocks nothing. Its other failures are:\n\n{''.join(others)}\n"
    "Everywhere else in this range the printed inequality is true, although its proof does not show it."
)
report.claim(
    "unit-tests/theorem-4.1",
    statement="The spurious weight is blocked with probability at least 1 − exp(−τ²·n_env/2).",
    printed=f"At least {chances(3, 1)['printed bound']:.4f} for 3 environments and τ = 1",
    measured=f"Exactly {chances(3, 1)['exact']} there, and {blocked(3, 1):.3f} from real "
    f"gradients. With the factor 2, the bound has {repaired_failures} failures",
    criterion="The bound holds for 3 environments and τ = 1. Repair: with the factor 2, it holds "
    f"at every τ for up to {largest} environments",
    holds=theory.counterexample(
        "unit-tests/theorem-4.1", theory.Vote(n_envs=3, tau=1)
    ),
    repair_holds=repaired_failures == 0,
    erratum="erratum-hoeffding",
)

# %% [markdown]
# ### A check with no chance in it
#
# We argued that flipping the spurious feature in one environment flips its vote. That can be tested
# exactly. Take one data set with ten environments of just two
# rows each. Flipping the spurious feature in any subset of the environments gives $2^{10}$ versions
# of it, which we put side by side as columns. If the argument is right, then exactly a share $q$ of
# them pass, at any $w_\text{inv}$.

# %%
few = problem(10, rows=2).sample(0).train
flips = torch.tensor(list(itertools.product((1.0, -1.0), repeat=10))).T
x = torch.cat([few.x[:, :1], few.x[:, 1:] * flips[few.env]], dim=1)
versions = Dataset(x, few.y, "binary", env=few.env)

taus, counts = sorted({0.3, 0.5, 1.0, tau}), {}
for w in (0, -5, -20, 10):
    agreements = agreement(gradients(versions, [w] + [0] * 1024))[1:]
    counts[w] = [int((agreements >= t).sum()) for t in taus]
foretold = [1024 * theory.mask_pass_probability(10, t) for t in taus]

# %% tags=["remove-input"]
report.claim(
    "beyond/fair-votes",
    statement="Theorem 4.1's exact probability holds with any number of rows.",
    printed=", ".join(f"{count:.0f}" for count in foretold)
    + f" of the 1,024 versions pass, at τ = {', '.join(f'{t:g}' for t in taus)}",
    measured="; ".join(
        f"{', '.join(map(str, found))} at w_inv = {w}" for w, found in counts.items()
    ),
    criterion="Every count is exactly 1,024·q",
    holds=all(found == foretold for found in counts.values()),
)

# %% [markdown]
# ## Theorem 4.2: the invariant weight gets through
#
# A mask that blocked everything would satisfy Theorem 4.1, and be useless. We also need the
# invariant weight to move, at least until it has the right sign, which is negative.
#
# Look at {eq}`eq-mask-probabilities-gradient` again. While $w_\text{spu} = 0$, the score does not
# involve $\mu_e$, so the invariant component of the gradient is the same in every environment. Call
# it
#
# $$
# G = \mu_\text{inv}\, \mathbb{E}_+[\sigma(f)] + s^2 w_\text{inv}\, \mathbb{E}_+[\sigma'(f)] .
# $$
#
# If $w_\text{inv} \ge 0$, the first term is positive and the second is not negative. A weight of
# the wrong sign is wrong in every environment, and they all vote to lower it.
#
# ```{prf:theorem} The invariant weight gets through
# :label: mask-probabilities-invariant
# :nonumber:
#
# *Theorem 4.2 of the unit-tests paper.*
# Let $w_\text{spu} = 0$, $w_\text{inv} \ge 0$ and $\tau \le 1$. As the number of rows in each
# environment grows, the mask of the invariant weight converges almost surely to 1.
# ```
#
# ```{admonition} Proof
# :class: dropdown
#
# As a function of $w_\text{inv}$, the population gradient and its derivative are
#
# $$
# \begin{aligned}
# G &= \mathbb{E}_+[\sigma(w_\text{inv} x_\text{inv})\, x_\text{inv}], \\
# G' &= \mathbb{E}_+[\sigma'(w_\text{inv} x_\text{inv})\, x_\text{inv}^2] > 0 .
# \end{aligned}
# $$
#
# At zero, $G = \mu_\text{inv}/2$, so $G \ge \mu_\text{inv}/2$ for every $w_\text{inv} \ge 0$. By
# {prf:ref}`Lemma A.1 <mask-probabilities-gradient>`, each sample gradient is almost surely positive
# from some number of rows on. There are finitely many environments, so from some number on they all
# are. The agreement is then 1. $\square$
# ```
#
# Unlike Theorem 4.1, this one does need many rows, because a small sample can get the sign of a
# faint signal wrong. How many? We count the data sets in which the vote is unanimous, which passes
# any threshold.

# %%
wrong_weights, unanimous = (0, 1, 10, 100), {}
for n in (2, 4, 10, 50):
    found = [
        [agreement(gradients(data, [w, 0]))[0].item() == 1 for w in wrong_weights]
        for data in draw(problem(n_envs, rows=n))
    ]
    unanimous[n] = np.mean(found, axis=0)
pull = theory.population_gradient([[w, 0] for w in wrong_weights], centres[0])[:, 0]

# %% tags=["hide-input"]
shares = {f"{n} rows": share for n, share in unanimous.items()}
report.table(
    pd.DataFrame(
        {"gradient G": pull, **shares}, [f"w = {w}" for w in wrong_weights]
    ).T,
    "At four invariant weights w: the population gradient, and the share of data sets in which all "
    f"{n_envs} environments agree, by the number of rows in each.",
    budget=f"{datasets:,} data sets",
)
report.claim(
    "unit-tests/theorem-4.2",
    statement="With enough rows, the invariant weight is never blocked while its sign is wrong.",
    printed="The mask converges to 1",
    measured=f"Population gradients from {pull[0]:.4f} to {pull[-1]:.4f}. Unanimous in at least "
    f"{min(unanimous[2]):.0%} of data sets at 2 rows and {min(unanimous[50]):.0%} at 50",
    criterion="The gradient starts at μ_inv/2 and rises; at 50 rows the mask is 1 in every data set",
    holds=np.isclose(pull[0], 0.05)
    and (np.diff(pull) > 0).all()
    and min(unanimous[50]) == 1,
    decisive=enough,
)

# %% [markdown]
# ## From one step to the whole run
#
# The paper concludes that with enough environments, AND-mask converges to an invariant solution.
# That is right, and [the reason is worth spelling out](#erratum-convergence). Its two theorems are
# stated for a single vote, and training holds hundreds. If each were a fresh toss of the coins, the
# spurious weight would get through sooner or later.
#
# With population gradients they are not fresh, as the paper's equation (15) shows. Each environment
# votes with the sign of its $\mu_e$, and that coin was tossed only once, when the environment was
# made.
#
# ```{prf:theorem} One vote settles the run
# :label: mask-probabilities-convergence
# :nonumber:
#
# Run gradient descent with AND-mask on population gradients, from $w = 0$, with $0 < \tau \le 1$,
# no weight decay and a step size below $8/(\mu_\text{inv}^2 + s^2) = 400$. With probability exactly
# $1 - q(n_\text{env}, \tau)$, the spurious weight stays at 0 for ever, and then $w_\text{inv}$
# converges to $-2\mu_\text{inv}/s^2 = -20$. Otherwise the spurious weight moves at the first step.
# ```
#
# ```{admonition} Proof
# :class: dropdown
#
# While $w_\text{spu} = 0$, the spurious votes are the signs of the $\mu_e$. If they block the first
# step, then $w_\text{spu}$ is still 0 at the second, and by induction they block every step. If
# not, the first step changes $w_\text{spu}$ in proportion to the mean of the $\mu_e$, which is
# almost surely not zero.
#
# In the blocked case every environment has the same invariant gradient $G$, so its mask is 1 unless
# $G = 0$. This is plain gradient descent on a strictly convex function of one variable. Because
# $\sigma' \le 1/4$, its second derivative is at most
#
# $$
# M = \tfrac14\, \mathbb{E}[x_\text{inv}^2] = \tfrac14 (\mu_\text{inv}^2 + s^2),
# $$
#
# and with a step below $2/M$, descent converges to the minimiser. By Bayes' rule, the true log-odds
# of $y = 1$ given $x_\text{inv}$ are $-2\mu_\text{inv} x_\text{inv}/s^2$. The model can represent
# them, and the truth has the least loss, so $-2\mu_\text{inv}/s^2$ is that minimiser. $\square$
# ```
#
# To test this, we need the same training loop on population gradients. We also need the theorem's
# prediction, which looks at nothing but the signs of the $\mu_e$.


# %%
def spurious_means(n):
    return np.array([problem(n).parameters(seed) for seed in range(datasets)])


def predict(n, tau):
    """For each data set, whether the signs of its μ block the spurious weight."""
    return abs(np.sign(spurious_means(n)).mean((1, 2))) < tau


def train_on_population(n, tau):
    centres = np.insert(spurious_means(n), 0, 0.1, axis=2)
    path = [np.zeros((datasets, 2))]
    for _ in range(steps):
        g = theory.population_gradient(path[-1][:, None], centres)
        path.append(path[-1] - 20 * (abs(np.sign(g).mean(1)) >= tau) * g.mean(1))
    return np.transpose(path, (0, 2, 1))


# %% [markdown]
# We train both ways with the chapter's parameters. We also train under unanimity: on the population
# with three environments, and on samples with two, three and five. A run succeeds if its spurious
# weight never moves and its invariant weight ends negative.


# %%
def succeeds(path):
    return (path[:, 1] == 0).all(0) & (path[-1, 0] < 0)


chosen, unanimity = (n_envs, tau), [(2, 1), (3, 1), (5, 1)]
ideal = {setting: train_on_population(*setting) for setting in {chosen, (3, 1)}}
paths = {(n, t): train(list(draw(problem(n))), t) for n, t in {chosen, *unanimity}}
predicted = {setting: predict(*setting) for setting in paths}

as_predicted = all((succeeds(ideal[s]) == predicted[s]).all() for s in ideal)
miss = max(abs(ideal[s][-1, 0, predicted[s]] + 20).max(initial=0) for s in ideal)
foreseen = np.mean([succeeds(paths[s]) == predicted[s] for s in unanimity])

# %% tags=["hide-input"]
fig, axes = plt.subplots(1, 2, sharex=True, sharey=True, figsize=(6.5, 3.5))
titles = ("population gradients", f"{rows:,} rows an environment")
for ax, title, path in zip(axes, titles, (ideal[chosen], paths[chosen]), strict=True):
    path, good = path[..., :100], succeeds(path)[:100]
    for kept, ink, name in ((~good, 1, "leaves the axis"), (good, 0, "stays on it")):
        ink = report.PALETTE[ink]
        ax.plot(path[:, 0, kept], path[:, 1, kept], color=ink, lw=0.8, alpha=0.6)
        ax.plot(*path[-1][:, kept], ".", color=ink, label=name)
    ax.plot(-20, 0, "k+", ms=12, label="(−20, 0)")
    ax.set(title=title, xlabel=r"$w_\mathrm{inv}$")
axes[0].set_ylabel(r"$w_\mathrm{spu}$")
fig.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=3)
stay = [succeeds(runs[chosen])[:100].sum() for runs in (ideal, paths)]
report.figure(
    fig,
    f"Runs of AND-mask from the origin, with {n_envs} environments and τ = {tau:g}. A dot marks the "
    f"end of each. Of {min(datasets, 100)} runs, {stay[0]} stay on the horizontal axis with population "
    f"gradients, and {stay[1]} with samples. On that axis the model ignores the spurious feature.",
    alt="Paths in the plane of the two weights. Blocked runs go left along the horizontal axis "
    "towards −20. Any others leave it upwards or downwards.",
    budget=f"{min(datasets, 100)} data sets, {steps:,} steps",
)
results = pd.DataFrame(
    {
        f"{n}, τ = {t:g}": {
            "printed bound": chances(n, t)["printed bound"],
            "exact": (p := chances(n, t)["exact"]),
            "measured": succeeds(paths[n, t]).mean(),
            "standard error": np.sqrt(p * (1 - p) / datasets),
        }
        for n, t in sorted(paths)
    }
)
report.table(
    results,
    "How often training on samples succeeds, by the number of environments and the threshold. The "
    "first two rows are the chance that one vote blocks the spurious weight.",
    budget=f"{datasets:,} data sets of {rows:,} rows an environment, {steps:,} steps",
)
ends = [
    pd.DataFrame(path[-1].T, columns=["w_inv", "w_spu"])
    .reset_index(names="seed")
    .assign(n_envs=n, tau=t, predicted=predicted[n, t], succeeds=succeeds(path))
    for (n, t), path in sorted(paths.items())
]
report.download(
    pd.concat(ends, ignore_index=True),
    "runs",
    "The last weights of every run on samples.",
)
report.claim(
    "unit-tests/theorem-4.2/convergence",
    statement="From zero weights, AND-mask reaches an invariant solution with a probability that "
    "tends to 1 as environments are added.",
    printed="It does so for enough environments; no rate is given for the whole run",
    measured="; ".join(
        f"{n} environments: {succeeds(paths[n, t]).mean():.3f} (exact {chances(n, t)['exact']:.3f})"
        for n, t in unanimity
    )
    + f". The signs of the μ foretell {foreseen:.1%} of these runs. Population runs end within "
    f"{miss:.2g} of −20",
    criterion="On population gradients, exactly the runs that the signs block stay invariant, and end "
    "within 0.1 of −20. On samples with τ = 1, the signs foretell at least 95% of the outcomes",
    holds=as_predicted and miss < 0.1 and foreseen >= 0.95,
    decisive=enough,
    erratum="erratum-convergence",
)

# %% tags=["remove-input"]
stops = paths[3, 1][-1, 0, succeeds(paths[3, 1])]
report.say(
    "On samples, with three environments and $\\tau = 1$, the successful runs stop at a median "
    f"$w_\\text{{inv}}$ of ${np.median(stops):.1f}$. They need not reach $-20$, because each environment "
    "now has its own best weight, and unanimity ends as soon as the first of those is reached. The "
    "predicted class depends only on the weight's sign, so this costs no accuracy."
)

# %% [markdown]
# ## The whole run on a finite sample
#
# On a sample, a vote is the sign of a sum over rows (equation {eq}`eq-mask-probabilities-vote`, in the
# proof of Theorem 4.1), and the rows' errors
# change as $w_\text{inv}$ moves. So an environment can change its mind, and a weight that is
# blocked at first may be *released* later. Every step is now a new chance. But the number of
# chances grows only in proportion to the steps, while each chance shrinks exponentially with the
# environments. So enough environments win that race, however few rows each has.
#
# ```{prf:theorem} The spurious weight stays blocked on finite samples
# :label: mask-probabilities-finite
# :nonumber:
#
# Run gradient descent with AND-mask from $w_\text{spu} = 0$, with $n$ rows in each environment. The
# spurious weight moves within $T$ steps with probability at most
#
# $$
# T\, q(n_\text{env}, \tau) \le 2T \exp(-\tau^2 n_\text{env} / 2) .
# $$
#
# It moves at all, in a run of any length, with probability at most
#
# $$
# 2^{n + 2}\, n_\text{env} \exp(-\tau^2 n_\text{env} / 2) .
# $$
# ```
#
# For fixed $\tau > 0$, both bounds tend to zero as environments are added. The first is the useful
# one: a run ten times as long needs only $2 \ln(10) / \tau^2$ more environments.
#
# ```{admonition} Proof
# :class: dropdown
#
# **Within $T$ steps.** We would like to apply {prf:ref}`Theorem 4.1 <mask-probabilities-spurious>`
# at every step. But it is about a fixed $w$, and the weights depend on the data. So imagine a
# second run, in which $w_\text{spu}$ is held at 0 by force. The real run equals it up to the first
# step at which the forced run's spurious mask is 1. The forced run never reads $x_\text{spu}$, so
# its path depends only on the labels and the invariant features. Condition on those. Each step's
# $w$ is then fixed, and the proof of Theorem 4.1 conditions on the same things, so each step's mask
# is 1 with probability $q$. The chance that any of $T$ events happens is at most the sum of their
# chances.
#
# **In a run of any length.** The idea is that the votes can change only finitely often as
# $w_\text{inv}$ moves along the line. Condition also on each environment's spurious column up to
# its sign, which leaves one fair coin for each. Clear the denominators in
# {eq}`eq-mask-probabilities-vote`. What remains is a sum of at most $2^n$ exponentials in
# $w_\text{inv}$, so it is either zero everywhere or has fewer than $2^n$ zeros, and those do not
# depend on the coin. The zeros of all the environments cut the line into at most
# $2^{n+1} n_\text{env}$ points and intervals. On each piece, every vote is its coin times a
# constant $-1$, $0$ or $1$. Apply Hoeffding's inequality to each piece, and add. $\square$
# ```
#
# The hardest test has the noisiest votes, so we give each environment just two rows. We take
# $\tau = 0.5$, and train on the first 3, 10, 30 and 80 environments of each data set.

# %%
pairs, moved = list(draw(problem(80, rows=2))), {}
for n in (3, 10, 30, 80):
    part = slice(2 * n)
    data = [Dataset(d.x[part], d.y[part], "binary", d.env[part]) for d in pairs]
    moved[n] = train(data, tau=0.5)[:, 1] != 0  # Steps by data sets.

ever = {n: path.any(0).mean() for n, path in moved.items()}
bound = {n: min(1.0, steps * theory.mask_pass_probability(n, 0.5)) for n in moved}

# %% tags=["hide-input"]
shares = {
    "q": {n: theory.mask_pass_probability(n, 0.5) for n in moved},
    "at step 1": {n: path[1].mean() for n, path in moved.items()},
    "at any step": ever,
    "bound T·q": bound,
}
report.table(
    pd.DataFrame(shares).T,
    "The share of data sets in which the spurious weight moves, by the number of environments. The "
    "bound is cautious, since it treats every step as a fresh vote.",
    budget=f"{datasets:,} data sets of 2 rows an environment, {steps:,} steps",
    digits=4,
)
report.download(
    pd.DataFrame({f"{n} environments": path.any(0) for n, path in moved.items()}),
    "released",
    "Whether the spurious weight ever moved, with a row for each seed from 0.",
)
report.claim(
    "beyond/finite-samples",
    statement="On finite samples, the spurious weight moves within T steps with probability at most T·q.",
    printed=f"At most {bound[80]:.4f} with 80 environments",
    measured="; ".join(f"{share:.3f} with {n}" for n, share in ever.items()),
    criterion="No share is above its bound. So that a mask which blocks everything cannot pass, "
    "the share with 3 environments is at least 0.1",
    holds=all(ever[n] <= bound[n] for n in moved) and ever[3] >= 0.1,
    decisive=enough,
)

# %% [markdown]
# All of this rests on the $\mu_e$ being as often negative as positive. A shortcut that points the
# same way in every environment, as [grass does for cows](spurious-correlations.py), wins the first
# vote however many large environments there are. And we have followed a single spurious feature. [The next
# chapter](sign-consistency.py) asks what happens when several of them each get a chance.
#
# ## Exercises
#
# ```{exercise}
# :label: ex-mask-probabilities-1
#
# At $\tau = 0.5$, from how many environments on is the spurious weight always blocked with
# probability at least $0.99$? How many does the repaired bound ask for?
# ```

# %% tags=["solution"]
by_bound = int(np.ceil(2 * np.log(2 / 0.01) / 0.5**2))
too_few = [
    n for n in range(1, by_bound) if theory.mask_pass_probability(n, 0.5) > 0.01
]
report.say(
    f"The bound asks for {by_bound}, so only smaller numbers need checking. The exact probability "
    f"stays at or above $0.99$ from {max(too_few) + 1} on. It zigzags, so look for its last failure "
    "and not its first success."
)

# %% [markdown]
# ```{exercise}
# :label: ex-mask-probabilities-2
#
# More environments help, so why not treat every row as an environment? Find the agreement on the
# invariant weight as the number of rows grows. Which thresholds stop all learning?
# ```

# %% tags=["solution"]
by_row = agreement((1 - 2 * sample.y) * sample.x[:, 0])
report.say(
    "A row's gradient has the sign of $(1 - 2y)\\, x_\\text{inv}$, which is positive with probability "
    "$\\Phi_\\mathcal{N}(\\mu_\\text{inv}/s)$, where $\\Phi_\\mathcal{N}$ is the standard normal "
    "distribution function. The agreement tends to $2\\Phi_\\mathcal{N}(1) - 1 \\approx 0.683$; on the "
    f"large sample it is {by_row:.3f}. Any larger $\\tau$ blocks the invariant weight for ever. "
    "Theorem 4.2 needs many rows in *each* environment."
)

# %% [markdown]
# ```{exercise}
# :label: ex-mask-probabilities-3
#
# Is the factor $T$ needed? Build three environments of two rows each, in which unanimity blocks the
# spurious weight at $w = (0, 0)$ and releases it at $w = (-10, 0)$.
# ```

# %% tags=["solution"]
x = torch.tensor([[0.3, 1], [-0.1, -1]] * 2 + [[0.3, -0.2], [-0.1, -0.1]])
tiny = Dataset(x, torch.tensor([0.0, 1.0] * 3), "binary", env=torch.arange(6) // 2)
start, later = (gradients(tiny, [w, 0])[:, 1].sign().int().tolist() for w in (0, -10))
report.say(
    "Give the third environment two rows that pull in opposite directions, and let the invariant "
    f"weight explain one of them sooner. The votes are then {start} at the start and {later} "
    "later. So the first vote does not settle the run. The theorem says how rare such data sets are."
)
