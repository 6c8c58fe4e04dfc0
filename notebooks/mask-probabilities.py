# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # How often does AND-mask block a spurious feature?
#
# AND-mask {cite:p}`parascandolo2020` updates a weight only when the environments agree on which way
# it should move. A spurious feature pulls in different directions in different environments, so it
# should be blocked. But with few environments, they can all agree by chance.
#
# {cite:t}`debartolomeis2022`, the unit-tests paper, work out the odds on a problem simple enough to
# solve. We follow their argument, replace its bound by the exact probability, and train to see
# whether it comes true.

# %% tags=["parameters"]
# fmt: off
rows: int = 200  # Rows in each environment {min: 50, max: 5000, paper: 500}
datasets: int = 100  # Data sets for each estimate {min: 20, max: 2000, paper: 200}
steps: int = 400  # Steps of gradient descent {min: 400, max: 5000}
lemma_rows: int = 100000  # Rows for Lemma A.1 {min: 1000, max: 2000000, paper: 1000000}
largest: int = 150  # Most environments in the search {min: 5, max: 1000, paper: 500}
# fmt: on

# %% tags=["hide-input"]
import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch

from invlab import report
from invlab.engine import Batch, Dataset, GradientDescent, Linear
from invlab.methods.masks import ANDMask, agreement
from invlab.problems.unit_tests import Example3
from invlab.report import sliders
from invlab.theory import (
    Vote,
    counterexample,
    hoeffding_tail,
    mask_pass_probability,
    population_gradient,
)

report.setup()
enough = datasets >= 100 and rows >= 200  # A smaller run decides no rate.


# %% tags=["hide-input"]
def chances(n_envs, tau):
    tail = hoeffding_tail(n_envs, tau)
    return {
        "exact": 1 - mask_pass_probability(n_envs, tau),
        "printed bound": 1 - tail,
        "repaired bound": max(0, 1 - 2 * tail),
    }


def judge(n_envs, tau):
    exact, printed, _ = chances(n_envs, tau).values()
    return (
        "The printed bound fails here."
        if exact < printed
        else "Both bounds hold here."
    )


sliders.explore(
    chances,
    across=sliders.Axis("environments, n_env", 1, 40, 1, initial=3),
    family=sliders.Axis("threshold τ", 0, 1, 0.05, initial=0.5),
    y_label="Pr(the spurious weight is blocked)",
    y_range=(-0.02, 1.02),
    remark=judge,
    caption="The chance that AND-mask blocks a spurious weight, with the lower bound that the "
    "paper prints and our repair of it. The chance tends to 1 for any τ > 0, often in a zigzag, "
    "because a vote among few environments has few possible outcomes. "
    "Try τ = 1 with three environments.",
    alt="A zigzag curve rises towards 1 as environments are added, with two smooth bounds below it.",
)

# %% [markdown]
# ## The problem and the mask
#
# *Example 3* of {cite:t}`aubin2021` has two equally likely classes. With one invariant and one
# spurious feature, a row of environment $e$ is
#
# $$
# x \sim \mathcal{N}\big((1 - 2y)\, m_e,\; s^2 I\big), \qquad m_e = (\gamma, \mu_e).
# $$
#
# The invariant signal $\gamma = 0.1$ is faint beside the noise $s = 0.1$. The spurious signal
# $\mu_e$ is usually much stronger, but is drawn afresh from $\mathcal{N}(0, 1)$ for each of the
# $n_\text{env}$ environments. The paper's notation leaves open whether $0.1$ is a standard deviation
# or a variance. Its Oracle's error, with five invariant features,
# [settles that](#erratum-noise).

# %% tags=["remove-input"]
five = Example3(samples=10_000).sample(0).test
oracle = ((five.x[:, :5].sum(1) < 0) != five.y).double().mean().item()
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
# The model is logistic regression without a bias,
# $\Pr(y = 1 \mid x) = \sigma(w^\top x)$, where $\sigma(t) = 1/(1 + e^{-t})$.
#
# Let $g_e$ be the gradient of the mean loss in environment $e$. The *agreement* on weight $j$ is
#
# $$
# a_j = \Big|\frac{1}{n_\text{env}} \sum_e \operatorname{sign}(g_{e,j})\Big| .
# $$
#
# AND-mask follows the mean gradient where $a_j \ge \tau$ (the mask is 1), and leaves the weight
# alone elsewhere (the mask is 0). A threshold $\tau = 1$ demands unanimity. We hope to end at an
# *invariant solution*, with $w_\text{spu} = 0$ and $w_\text{inv} < 0$.
#
# ## The gradient with unlimited data
#
# ```{prf:lemma} The population gradient
# :label: mask-probabilities-gradient
# :nonumber:
#
# *Lemma A.1 of the unit-tests paper.*
# As the number of rows grows, $g_e$ converges almost surely to the *population gradient*
#
# $$
# \tfrac12 \Big(m_e + \mathbb{E}_+[\sigma(w^\top x)\, x] + \mathbb{E}_-[\sigma(w^\top x)\, x]\Big),
# $$
#
# where $\mathbb{E}_\pm$ averages over $x \sim \mathcal{N}(\pm m_e, s^2 I)$. This simplifies to
#
# $$
# m_e\, \mathbb{E}_+[\sigma(w^\top x)] + s^2 w\, \mathbb{E}_+[\sigma'(w^\top x)] .
# $$
# ```
#
# The second form is ours, and the rest of the chapter is read off it. The gradient is a pull along
# the class mean, plus a pull towards zero that comes from the noise.
#
# ```{admonition} Proof
# :class: dropdown
#
# A row's gradient is $(\sigma(w^\top x) - y)\, x$, which is integrable. By the strong law of large
# numbers, its mean tends to the average over the two classes,
#
# $$
# \tfrac12\, \mathbb{E}_+[\sigma(w^\top x)\, x] + \tfrac12\, \mathbb{E}_-[(\sigma(w^\top x) - 1)\, x] .
# $$
#
# As $\mathbb{E}_-[x] = -m_e$, this is the first form. Now substitute $-x$ for $x$ in the second
# term, and use $1 - \sigma(-t) = \sigma(t)$: the two terms are equal, so the sum is
# $\mathbb{E}_+[\sigma(w^\top x)\, x]$. Integration by parts against the Gaussian density (Stein's
# lemma) gives $\mathbb{E}_+[h(x)(x - m_e)] = s^2\, \mathbb{E}_+[\nabla h(x)]$. Take
# $h(x) = \sigma(w^\top x)$. $\square$
# ```
#
# Both averages are integrals over the single number $w^\top x$, which `population_gradient` does by
# quadrature. We compare it with the gradient that the training engine computes from a large sample.


# %%
def gradients(data, weights):
    """Each environment's gradient (environments, features, data sets) at the same weights."""
    start = torch.tensor([*weights, 0.0]).unsqueeze(1).repeat(1, len(data))
    return (
        Batch(data, range(len(data)), model=Linear())
        .statistics(start)
        .gradient[:, :-1]
        .detach()
    )


large = Example3(n_envs=2, dim_inv=1, dim_spu=1, samples=lemma_rows)
sample, means = large.sample(0).train, [[0.1, *mu] for mu in large.parameters(0)]
points = [(0, 0), (-3, 0.5), (-20, 0), (10, -4)]
sampled = np.array([gradients([sample], w)[..., 0] for w in points])
exact = np.array([population_gradient(w, means) for w in points])

# %% tags=["hide-input"]
columns = {
    f"{weight}, {source}": values[:, 0, j]
    for j, weight in enumerate(("invariant", "spurious"))
    for source, values in (("quadrature", exact), ("sample", sampled))
}
report.table(
    pd.DataFrame(columns, index=[f"w=({a},{b})" for a, b in points]).round(4) + 0,
    f"The gradient in an environment with μ = {means[0][1]:.3f}.",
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
# ## The spurious weight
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
# q(n_\text{env}, \tau) = 2^{-n_\text{env}} \sum_{k \,:\, |2k - n_\text{env}| \ge \tau n_\text{env}} \binom{n_\text{env}}{k} .
# $$
#
# So it is 0 with probability $1 - q \ge 1 - 2\exp(-\tau^2 n_\text{env} / 2)$.
# ```
#
# While the spurious weight is zero, the model does not look at $x_\text{spu}$. Change its sign
# throughout one environment, and that environment's vote flips while nothing else changes. The
# flipped data are just as likely as the original, so the votes are fair coins.
#
# ```{admonition} Proof
# :class: dropdown
#
# With $w_\text{spu} = 0$, environment $e$ votes with the sign of
#
# $$
# \sum_i \big(\sigma(w_\text{inv}\, x_{\text{inv},i}) - y_i\big)\, x_{\text{spu},i} ,
# $$ (eq-mask-probabilities-vote)
#
# a sum over its rows. Condition on all the labels and invariant features, which fixes the
# brackets. The environments' spurious columns are then independent. Each has the same law as its
# negative, because $\mu_e$ and the noise are symmetric about zero. So the sums are independent,
# symmetric and almost surely not zero. With population gradients, the lemma's second form gives
# $\mu_e\, \mathbb{E}_+[\sigma(w^\top x)]$, which has the sign of $\mu_e$. Either way the votes are
# independent and fair. If $k$ of them are positive, the agreement is
# $|2k - n_\text{env}| / n_\text{env}$, and $k$ is binomial, which gives $q$.
#
# Hoeffding's inequality says that the mean of $n_\text{env}$ independent fair signs is at least
# $\tau$ with probability at most $\exp(-\tau^2 n_\text{env} / 2)$. The same holds for being at most
# $-\tau$, and the mask is 1 in both cases. $\square$
# ```
#
# The paper [prints the bound without the factor 2](#erratum-hoeffding): it counts one tail of a two-sided event. (Its
# equation 18 also writes "mask $= 0$" for the event that the mask is 1.) Three environments and
# $\tau = 1$ give a counterexample. Three coins are unanimous one time in four, so the weight is
# blocked with probability $0.75$, where the printed bound promises $1 - e^{-3/2} \approx 0.777$.
#
# Now the third way to the same number: masks from real gradients. We draw data sets with ten
# spurious features, which vote independently, and take gradients at $w_\text{inv} = -5$.

# %%
problem = Example3(n_envs=12, dim_inv=1, dim_spu=10, samples=rows)
data = [problem.sample(seed).train for seed in range(datasets)]
votes = gradients(data, [-5] + [0] * 10)[:, 1:].flatten(1)
sizes, taus = range(1, 13), (0.3, 0.5, 1.0)
passed = {
    (n, tau): int((agreement(votes[:n]) >= tau).sum()) for n in sizes for tau in taus
}

# %% tags=["hide-input"]
trials = votes.shape[1]
fig, axes = plt.subplots(1, 3, sharey=True, figsize=(7, 3.1))
for ax, tau in zip(axes, taus, strict=True):
    curves = pd.DataFrame([chances(n, tau) for n in sizes], index=sizes)
    for name, dash in zip(curves, ("-", "--", ":"), strict=True):
        ax.plot(curves[name], dash, label=name)
    ax.plot(
        sizes,
        [1 - passed[n, tau] / trials for n in sizes],
        "k.",
        label="real gradients",
    )
    wrong = curves[curves["exact"] < curves["printed bound"]]
    ax.plot(wrong["exact"], "o", ms=11, mfc="none", color=report.PALETTE[1])
    ax.set(title=f"τ = {tau:g}", xlabel=r"$n_\mathrm{env}$", xticks=[1, 3, 6, 9, 12])
axes[0].set_ylabel("Pr(mask = 0)")
fig.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
report.figure(
    fig,
    "Masks from real gradients follow the exact probability. Rings mark where it is below the "
    "printed lower bound.",
    alt="Three panels in which dots lie on a zigzag curve. The printed bound is above the curve at "
    "a few small numbers of environments; the repaired bound never is.",
    budget=f"{datasets:,} data sets of {rows:,} rows an environment, so {trials:,} masks a dot",
    headline=True,
)

# %% [markdown]
# Where exactly does the printed bound fail? For a given $n_\text{env}$, the probability $q$ is
# constant between the possible agreements, and the bound tightens as $\tau$ grows. So it is enough
# to test each possible agreement.

# %%
failures, repaired_failures = [], 0
for n in range(1, largest + 1):
    for margin in range(n, 0, -2):
        q, tail = mask_pass_probability(n, margin / n), hoeffding_tail(n, margin / n)
        repaired_failures += q > 2 * tail
        if q > tail:
            start = max((margin - 2) / n, np.sqrt(2 * np.log(1 / q) / n))
            failures.append((n, margin, start))

# %% tags=["remove-input"]
no_ties = [n for n, margin, _ in failures if margin == 1]
others = [
    f"$n_\\text{{env}} = {n}$ with ${a:.4f} < \\tau \\le {m / n:g}$"
    for n, m, a in failures
    if m > 1
]
report.say(
    f"Up to {largest} environments, it fails for {len(no_ties)} of the {(largest + 1) // 2} odd "
    "numbers when $0 < \\tau \\le 1/n_\\text{env}$: an odd vote is never tied, so nothing is blocked. "
    f"Its other failures are {'; '.join(others)}. Everywhere else in this range the printed "
    "inequality is true, although its proof does not show it."
)
report.claim(
    "unit-tests/theorem-4.1",
    statement="The spurious weight is blocked with probability at least 1 − exp(−τ²·n_env/2).",
    printed=f"At least {chances(3, 1)['printed bound']:.4f} for 3 environments and τ = 1",
    measured=f"Exactly {chances(3, 1)['exact']} there, and {1 - passed[3, 1] / trials:.3f} from real "
    f"gradients. With the factor 2, the bound has {repaired_failures} failures",
    criterion="The bound holds for 3 environments and τ = 1. Repair: with the factor 2, it holds "
    f"at every τ for up to {largest} environments",
    holds=counterexample("unit-tests/theorem-4.1", Vote(n_envs=3, tau=1)),
    repair_holds=repaired_failures == 0,
    erratum="erratum-hoeffding",
)

# %% [markdown]
# The symmetry in the proof can be checked without any chance. Take one data set with ten
# environments of just two rows, and make all $2^{10}$ versions of its spurious column. At any
# $w_\text{inv}$, exactly a share $q$ of them should pass.

# %%
few = Example3(n_envs=10, dim_inv=1, dim_spu=1, samples=2).sample(0).train
flips = torch.tensor(list(itertools.product((1.0, -1.0), repeat=10))).T
columns = torch.cat([few.x[:, :1], few.x[:, 1:] * flips[few.env]], dim=1)
versions = [Dataset(columns, few.y, "binary", env=few.env)]
passing = {
    (w, tau): int((agreement(gradients(versions, [w] + [0] * 1024))[1:] >= tau).sum())
    for w in (0, -5, -20, 10)
    for tau in taus
}

# %% tags=["remove-input"]
report.claim(
    "beyond/fair-votes",
    statement="Theorem 4.1's exact probability holds with any number of rows.",
    printed=", ".join(f"{1024 * mask_pass_probability(10, tau):.0f}" for tau in taus)
    + f" of the 1,024 versions pass, at τ = {', '.join(f'{tau:g}' for tau in taus)}",
    measured="; ".join(
        f"{', '.join(str(passing[w, tau]) for tau in taus)} at w_inv = {w}"
        for w in dict.fromkeys(w for w, _ in passing)
    ),
    criterion="Every count is exactly 1,024·q",
    holds=all(
        k == 1024 * mask_pass_probability(10, tau) for (_, tau), k in passing.items()
    ),
)

# %% [markdown]
# ## The invariant weight
#
# Blocking the spurious weight is no use if the invariant one is blocked too.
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
# A weight of the wrong sign is wrong in every environment, and they all vote to lower it.
#
# ```{admonition} Proof
# :class: dropdown
#
# With $w_\text{spu} = 0$, the invariant component of the population gradient is
# $G(w_\text{inv}) = \mathbb{E}_+[\sigma(w_\text{inv} x_\text{inv})\, x_\text{inv}]$, the same in
# every environment. We have $G(0) = \gamma/2$, and
# $G' = \mathbb{E}_+[\sigma'(w_\text{inv} x_\text{inv})\, x_\text{inv}^2] > 0$. So $G \ge \gamma/2$
# for $w_\text{inv} \ge 0$. By {prf:ref}`Lemma A.1 <mask-probabilities-gradient>`, each of the finitely many
# sample gradients is almost surely positive from some size on. The agreement is then 1. $\square$
# ```

# %%
wrong_weights, row_counts = (0, 1, 10, 100), (2, 4, 10, 50)
unanimous = {}
for n in row_counts:
    small = Example3(n_envs=3, dim_inv=1, dim_spu=1, samples=n)
    drawn = [small.sample(seed).train for seed in range(datasets)]
    unanimous[f"{n} rows"] = [
        float((agreement(gradients(drawn, [w, 0]))[0] == 1).double().mean())
        for w in wrong_weights
    ]
pull = population_gradient([[w, 0] for w in wrong_weights], means[0])[:, 0]

# %% tags=["hide-input"]
report.table(
    pd.DataFrame(
        {"gradient": pull, **unanimous}, index=[f"w_inv = {w}" for w in wrong_weights]
    ),
    "The population gradient of the invariant weight, and the share of data sets in which three "
    "environments are unanimous on it, by rows per environment.",
    budget=f"{datasets:,} data sets",
)
report.claim(
    "unit-tests/theorem-4.2",
    statement="With enough rows, the invariant weight is never blocked while its sign is wrong.",
    printed="The mask converges to 1",
    measured=f"Population gradients from {pull[0]:.4f} to {pull[-1]:.4f}. Unanimous in at least "
    f"{min(unanimous['2 rows']):.0%} of data sets at 2 rows and {min(unanimous['50 rows']):.0%} at 50",
    criterion="The gradient starts at γ/2 and rises; at 50 rows the mask is 1 in every data set",
    holds=np.isclose(pull[0], 0.05)
    and (np.diff(pull) > 0).all()
    and min(unanimous["50 rows"]) == 1,
    decisive=enough,
)

# %% [markdown]
# ## From one step to the whole run
#
# The paper concludes that with enough environments, AND-mask converges to an invariant solution.
# That is right. Its two theorems concern single steps, so here we
# [fill in the whole run](#erratum-convergence): first with population gradients,
# as in the paper's proofs, and then on finite samples.
#
# ```{prf:theorem} One vote settles the run
# :label: mask-probabilities-convergence
# :nonumber:
#
# Run gradient descent with AND-mask on population gradients, from $w = 0$, with $0 < \tau \le 1$,
# no weight decay and a step size below $8/(\gamma^2 + s^2) = 400$. With probability exactly
# $1 - q(n_\text{env}, \tau)$, the spurious weight stays at 0 for ever, and then $w_\text{inv}$
# converges to $-2\gamma/s^2 = -20$. Otherwise the spurious weight moves at the first step.
# ```
#
# Each environment votes with the sign of its own $\mu_e$, and that coin is tossed only once.
#
# ```{admonition} Proof
# :class: dropdown
#
# While $w_\text{spu} = 0$, the spurious votes are the signs of the $\mu_e$. If they block the first
# step, then by induction they block every step. If not, the first step changes $w_\text{spu}$ in
# proportion to the mean of the $\mu_e$, which is almost surely not zero.
#
# In the blocked case every environment has the same invariant gradient $G(w_\text{inv})$, so its
# mask is 1 unless $G = 0$. This is plain gradient descent on a strictly convex function of one
# variable, with second derivative at most $L = \mathbb{E}[x_\text{inv}^2]/4 = (\gamma^2 + s^2)/4$.
# With a step below $2/L$ it converges to the minimiser. By Bayes' rule, the true log-odds of
# $y = 1$ given $x_\text{inv}$ are $-2\gamma x_\text{inv}/s^2$. The model can represent them, so
# $-2\gamma/s^2$ is that minimiser. $\square$
# ```
#
# We run it both ways, with $\tau = 1$ and step size 20: on population gradients, and with the
# library's AND-mask on samples.


# %%
def on_population(problem):
    means = np.array(
        [[[0.1, *mu] for mu in problem.parameters(seed)] for seed in range(datasets)]
    )
    path = [np.zeros((datasets, 2))]
    for _ in range(steps):
        g = population_gradient(path[-1][:, None], means)
        path.append(path[-1] - 20 * g.mean(1) * (abs(np.sign(g).mean(1)) == 1))
    return np.transpose(path, (0, 2, 1))


def on_samples(problem, tau=1.0):
    data = [problem.sample(seed).train for seed in range(datasets)]
    batch, no_bias = (
        Batch(data, range(datasets), model=Linear()),
        torch.tensor([[1], [1], [0]]),
    )
    fitted = batch.descend(
        lambda stats: ANDMask(tau=tau).direction(stats) * no_bias,
        GradientDescent(torch.zeros(3, datasets), lr=20),
        steps,
        record=range(steps + 1),
    )
    return np.array([step.weights[:2].numpy() for step in fitted.history.values()])


problems = {
    n: Example3(n_envs=n, dim_inv=1, dim_spu=1, samples=rows) for n in (2, 3, 5)
}
ideal = on_population(problems[3])
paths = {n: on_samples(problem) for n, problem in problems.items()}


# %% tags=["hide-input"]
def invariant(path):
    return (path[:, 1] == 0).all(0) & (path[-1, 0] < 0)


fig, axes = plt.subplots(1, 2, sharex=True, sharey=True, figsize=(7, 3.4))
titles = ("population gradients", f"{rows:,} rows an environment")
for ax, title, path in zip(axes, titles, (ideal, paths[3]), strict=True):
    path, good = path[..., :100], invariant(path)[:100]
    for chosen, color, name in (
        (~good, 1, "spurious weight moves"),
        (good, 2, "invariant solution"),
    ):
        ax.plot(
            path[:, 0, chosen],
            path[:, 1, chosen],
            color=report.PALETTE[color],
            lw=0.8,
            alpha=0.6,
        )
        ax.plot(*path[-1][:, chosen], ".", color=report.PALETTE[color], label=name)
    ax.plot(-20, 0, "k+", ms=12, label="(−20, 0)")
    ax.set(title=title, xlabel=r"$w_\mathrm{inv}$")
axes[0].set_ylabel(r"$w_\mathrm{spu}$")
fig.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
report.figure(
    fig,
    "Runs of AND-mask from the origin, with three environments; a dot marks the end of each. A run "
    "either stays on the axis or leaves it, and those that leave come to rely on the spurious feature.",
    alt="Paths in the plane of the two weights. Most run left along the horizontal axis towards −20. "
    "The others leave it upwards or downwards.",
    budget=f"{min(datasets, 100)} data sets, {steps:,} steps",
)
reached = {n: int(invariant(path).sum()) for n, path in paths.items()}
expected = {n: 1 - mask_pass_probability(n, 1) for n in paths}
report.table(
    pd.DataFrame(
        {
            "environments": list(paths),
            "printed bound": [1 - hoeffding_tail(n, 1) for n in paths],
            "exact": list(expected.values()),
            "measured": [count / datasets for count in reached.values()],
            "standard error": [
                np.sqrt(p * (1 - p) / datasets) for p in expected.values()
            ],
        }
    ),
    "How often training on samples ends at an invariant solution, with τ = 1.",
    budget=f"{datasets:,} data sets of {rows:,} rows an environment, {steps:,} steps",
)
divided = {
    n: np.array([np.ptp(np.sign(p.parameters(seed))) > 0 for seed in range(datasets)])
    for n, p in problems.items()
}
miss = abs(ideal[-1, 0, divided[3]] + 20).max()
foreseen = np.mean([invariant(paths[n]) == divided[n] for n in paths])
report.claim(
    "unit-tests/theorem-4.2/convergence",
    statement="From zero weights, AND-mask reaches an invariant solution with a probability that "
    "tends to 1 as environments are added.",
    printed="It does so for enough environments; no rate is given for the whole run",
    measured="; ".join(
        f"{n} environments: {reached[n] / datasets:.3f} (exact {expected[n]:.3f})"
        for n in paths
    )
    + f". The signs of the μ foretell {foreseen:.1%} of these runs. Population runs end within "
    f"{miss:.2g} of −20",
    criterion="On population gradients, exactly the runs with divided signs stay invariant, and end "
    "within 0.1 of −20. On samples, the signs foretell at least 95% of the outcomes",
    holds=(invariant(ideal) == divided[3]).all() and miss < 0.1 and foreseen >= 0.95,
    decisive=enough,
    erratum="erratum-convergence",
)

# %% tags=["remove-input"]
stops = paths[3][-1, 0, invariant(paths[3])]
report.say(
    f"On samples, the invariant runs stop at a median $w_\\text{{inv}}$ of ${np.median(stops):.1f}$, "
    "and not at $-20$. Each environment now has its own best weight, and unanimity ends as soon as the "
    "first of them is reached. The classifier depends only on the weight's sign, so this costs no "
    "accuracy."
)

# %% [markdown]
# ## The whole run on a finite sample
#
# On a sample, the vote {eq}`eq-mask-probabilities-vote` can change as $w_\text{inv}$ moves. So a
# weight that is blocked at first may be *released* later, and every step is a new chance. More
# environments still win that race, however few rows each has.
#
# ```{prf:theorem} The spurious weight stays blocked on finite samples
# :label: mask-probabilities-finite
# :nonumber:
#
# Run gradient descent with AND-mask from $w_\text{spu} = 0$, with $m$ rows in each environment. The
# spurious weight moves within $T$ steps with probability at most
#
# $$
# T\, q(n_\text{env}, \tau) \le 2T \exp(-\tau^2 n_\text{env} / 2) .
# $$
#
# It moves at all, in a run of any length, with probability at most
#
# $$
# 2^{m + 2}\, n_\text{env} \exp(-\tau^2 n_\text{env} / 2) .
# $$
# ```
#
# For fixed $\tau > 0$, both bounds tend to zero as environments are added. The first is the useful
# one: a run ten times as long needs only $2 \ln(10) / \tau^2$ more environments.
#
# ```{admonition} Proof
# :class: dropdown
#
# Imagine a second run in which $w_\text{spu}$ is held at 0 by force. The real run equals it up to
# the first step at which the forced run's spurious mask is 1. The forced run never reads
# $x_\text{spu}$, so its path depends only on the labels and the invariant features. Condition on
# those. Each step's $w$ is then fixed, and by {prf:ref}`Theorem 4.1 <mask-probabilities-spurious>`,
# whose proof conditions on the same things, its mask is 1 with probability $q$. Add up the $T$ steps.
#
# For a run of any length, condition also on each environment's spurious column up to its sign,
# which leaves one fair coin for each. Clear the denominators in {eq}`eq-mask-probabilities-vote`.
# What remains is a sum of at most $2^m$ exponentials in $w_\text{inv}$, so it is either zero
# everywhere or has fewer than $2^m$ zeros, and those do not depend on the coin. The zeros of all the
# environments cut the line into at most $2^{m+1} n_\text{env}$ points and intervals. On each piece,
# every vote is its coin times a constant $-1$, $0$ or $1$. Apply Hoeffding's inequality to each
# piece, and add. $\square$
# ```
#
# The hardest test has the noisiest votes: two rows in each environment. We take $\tau = 0.5$.

# %%
moved = {
    n: on_samples(Example3(n_envs=n, dim_inv=1, dim_spu=1, samples=2), tau=0.5)[:, 1]
    != 0
    for n in (3, 10, 30, 80)
}

# %% tags=["hide-input"]
shares = pd.DataFrame(
    {
        "environments": n,
        "q": (q := mask_pass_probability(n, 0.5)),
        "at step 1": path[1].mean(),
        "at any step": path.any(0).mean(),
        "bound T·q": min(1.0, steps * q),
    }
    for n, path in moved.items()
)
report.table(
    shares,
    "The share of data sets in which the spurious weight moves. The bound is cautious, since it "
    "treats every step as a fresh vote.",
    budget=f"{datasets:,} data sets of 2 rows an environment, {steps:,} steps",
    digits=4,
)
report.claim(
    "beyond/finite-samples",
    statement="On finite samples, the spurious weight moves within T steps with probability at most T·q.",
    printed=f"At most {shares['bound T·q'].iloc[-1]:.4f} with {max(moved)} environments",
    measured="; ".join(
        f"{path.any(0).mean():.3f} with {n}" for n, path in moved.items()
    ),
    criterion="No share is above its bound. So that a mask which blocks everything cannot pass, "
    "the share with 3 environments is at least 0.1",
    holds=(shares["at any step"] <= shares["bound T·q"]).all()
    and shares["at any step"][0] >= 0.1,
    decisive=enough,
)

# %% [markdown]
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
needed = 1 + max(
    n for n in range(1, by_bound) if mask_pass_probability(n, 0.5) > 0.01
)
report.say(
    f"The bound asks for {by_bound}, so only smaller numbers need checking. The exact probability "
    f"stays at or above $0.99$ from {needed} on. It zigzags, so look for its last failure and not its "
    "first success."
)

# %% [markdown]
# ```{exercise}
# :label: ex-mask-probabilities-2
#
# More environments help, so why not treat every row as an environment? Find the agreement on the
# invariant weight as the number of rows grows. Which thresholds stop all learning?
# ```

# %% tags=["solution"]
signs = (1 - 2 * sample.y) * sample.x[:, 0]
report.say(
    "A row's gradient has the sign of $(1 - 2y)\\, x_\\text{inv}$, which is positive with probability "
    "$\\Phi_\\mathcal{N}(\\gamma/s)$. The agreement tends to "
    "$2\\Phi_\\mathcal{N}(1) - 1 \\approx 0.683$; on the large sample it is "
    f"{agreement(signs):.3f}. Any larger $\\tau$ blocks the invariant weight for ever. Theorem 4.2 "
    "needs many rows in *each* environment."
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
start, later = (
    gradients([tiny], (w, 0))[:, 1, 0].sign().int().tolist() for w in (0, -10)
)
report.say(
    "Give the third environment two rows that pull in opposite directions, and let the invariant "
    f"weight explain one of them sooner. The votes are then {start} at the start and {later} "
    "later. So the first vote does not settle the run. The theorem says how rare such data sets are."
)
