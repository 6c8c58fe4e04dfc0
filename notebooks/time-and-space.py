# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Finding environments in time and space (Tables 1 and 2, Figure 1)
#
# Data rarely come labelled by environment, but they often come with a date or a place. Suppose
# that a spurious correlation is stronger in one period than in another, and nobody says when it
# changed. Can a learner find the change from the time stamps, and use it to drop the spurious
# features?
#
# [In theory it can](identifiability.py). This chapter turns that theory into a training loop of twenty
# lines. It then repeats the experiment with which {cite:t}`lin2022` show that the idea works in practice.

# %% tags=["parameters"]
# fmt: off
seeds: int = 2  # Data seeds for each setting {min: 2, max: 30, paper: 8}
steps: int = 1500  # Training steps, made longer if fewer than the authors' 10,000; ZIN and IRM take all 10,000 in Table 1 {min: 1000, max: 20000, paper: 10000}
hrm_rounds: int = 1  # Rounds of HRM {min: 1, max: 20, paper: 5}
noise: float = 1.0  # The noise's standard deviation s in the text's generator {min: 0.1, max: 3}
# fmt: on

# %% [markdown]
# The loops that we write need only torch. The library supplies the data, and the methods to check them
# against.

# %%
import warnings
from copy import deepcopy
from dataclasses import replace
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
import torch
from torch.nn import functional as F

from invlab import functional as IF
from invlab import report, sweep
from invlab.methods import EIIL, ERM, HRM, IRM, ZIN, GradientZIN, JointEIIL
from invlab.methods.collapse import CollapseWarning
from invlab.problems.selection_bias import selection_bias
from invlab.problems.time_space import SPACE, TEST_CODE, TEST_TEXT, TIME, TimeSpace
from invlab.report import diagrams, plots
from invlab.report.evidence import Estimate, judge, signed_means

report.setup()
# Some methods are meant to fail here, and the tables will show it.
warnings.simplefilter("ignore", CollapseWarning)

# %% tags=["hide-input"]
ax = diagrams.causal(
    {
        r"$x_\mathrm{inv}$": (0, 0),
        "$y$": (1, 0),
        r"$x_\mathrm{spu}$": (2, 0),
        "$e$": (2, 1),
        "time or place, $z$": (0.7, 1),
    },
    [
        (r"$x_\mathrm{inv}$", "$y$", r"$p_\mathrm{inv}$"),
        ("time or place, $z$", "$e$"),
    ],
    changing=[
        ("$y$", r"$x_\mathrm{spu}$", r"$p_\mathrm{spu}$"),
        ("$e$", r"$x_\mathrm{spu}$"),
    ],
    hidden=["$e$"],
)
report.figure(
    ax.figure,
    "The label follows the invariant features in the same way everywhere. How closely the spurious "
    "features follow the label (dashed) depends on the environment e. The learner does not see e "
    "(grey), but it sees the time or place z that decides it. The next section has the details.",
    alt="A causal diagram. The invariant features point to the label, and the label to the spurious "
    "features. Time or place points to a hidden environment, which points to the spurious features.",
)

# %% [markdown]
# ## The problem
#
# The label is a fair coin, $\pm 1$. Two hidden signs each copy it or flip it. The *invariant*
# sign agrees with it with probability $p_\text{inv}$, always. The *spurious* sign agrees with it with a
# probability $p_\text{spu}$ that depends on the environment. We do not see the signs themselves. Each
# shows through five features, and each feature is the sign plus standard normal noise.
#
# The auxiliary variable $Z$ is either a time $t \in [0, 1]$, whose two halves are the environments,
# or a place $r = (r_1, r_2)$ in the unit square, whose four quarters are. Every environment has
# 2,500 rows. A *setting* such as "(0.999, 0.7), 0.9" lists the environments' $p_\text{spu}$, and then
# $p_\text{inv}$. `TIME` and `SPACE` each hold six settings.
#
# A classifier is tested at $p_\text{spu}$ = 0.999, 0.8, 0.2 and 0.001. In the last two, the spurious
# features mostly point the wrong way. We report its *mean* and its *worst* accuracy over the four.
# All this is the generator of the authors' code, which fits their tables. The paper's text describes
# another one, which we try at the end.
#
# How well could any classifier do? Write $\Phi_\mathcal{N}$ for the standard normal distribution function.
#
# ```{prf:proposition} Accuracy is a line
# :label: time-and-space-line
# :nonumber:
#
# The accuracy of any fixed classifier is $p_\text{spu} A + (1 - p_\text{spu}) B$, for constants $A$
# and $B$ between 0 and 1. If $p_\text{inv} > 1/2$, its worst accuracy over a set of $p_\text{spu}$
# with values on both sides of $1/2$ is at most the *invariant ceiling*
#
# $$p_\text{inv}\,\Phi_\mathcal{N}(\sqrt5) + (1 - p_\text{inv})\,\Phi_\mathcal{N}(-\sqrt5).$$
#
# The sign of the sum of the invariant features attains this at every $p_\text{spu}$.
# ```
#
# So whatever a classifier gains from the spurious features on one side of $1/2$, it loses on the
# other.
#
# ```{admonition} Proof
# :class: dropdown
#
# Let $A$ be the accuracy on rows whose spurious sign agrees with the label, and $B$ that on the others.
# The environment changes only how often each kind of row occurs, which gives the line.
#
# The lowest point of the line over the set is no higher than its value at $1/2$. There the spurious
# features are independent of the label and of the invariant features, so the best classifier
# ignores them. The likelihood ratio of the invariant features increases with their sum and is 1
# where the sum is 0, so the best classifier is the sign of the sum. That sum is normal with mean
# $\pm5$ and variance 5. It therefore shows the hidden sign with probability
# $\Phi_\mathcal{N}(\sqrt5)$, and is right when it shows a copy or misreads a flip. $\square$
# ```
#
# The classifiers here are linear, so $A$ and $B$ are sums of normal probabilities too. The library
# computes them exactly, and our accuracies carry no noise from a test set.
#
# ## From objective (2) to the gradient penalty
#
# Recall [ZIN's objective (2)](identifiability.py#the-objective). A function $\rho$ splits the rows
# softly, giving row $i$ the share $\rho_k(z_i)$ in each of $K$ inferred environments. The part of a
# predictor's risk that falls in environment $k$ is
#
# $$R_k(f) = \frac1n \sum_{i=1}^n \rho_k(z_i)\, \ell(f_i, y_i),$$
#
# where $f_i$ is the score (the logit) that $f$ gives row $i$. Since a subscript on $f$ now names a row,
# we write the specialists as $f^{(k)}$.
# The objective adds to the risk a penalty: how much better a
# specialist $f^{(k)}$ could do in each environment than the shared predictor $f$ does,
#
# $$\sum_{k=1}^K \big[R_k(f) - R_k(f^{(k)})\big].$$
#
# To evaluate this, we would have to train $K$ specialists again after every change to $f$. The authors'
# code uses a cheaper penalty, and three steps lead to it.
#
# **Step 1: let a specialist only rescale the score.** Suppose that $f$ leans on a spurious feature. Where
# that feature is more reliable than usual, $f$ is too timid, and multiplying its scores by some $c > 1$ would
# help. Where the feature is less reliable, $f$ is too confident, and $c < 1$ would help. So even the
# specialists $f^{(k)} = c_k f$ can expose it, and each of them is a single number.
#
# **Step 2: ask which way that number wants to move.** Start from $c = 1$, which is $f$ itself. By the
# chain rule, the slope of the risk there is
#
# $$
# \begin{aligned}
# D_k &= \frac{d}{dc} R_k(c f)\Big|_{c=1} \\
# &= \frac1n \sum_{i=1}^n \rho_k(z_i)\, \ell'_i\, f_i ,
# \end{aligned}
# $$
#
# where $\ell'_i$ is the derivative of row $i$'s loss in its score. For the cross-entropy loss, with labels
# written as 0 and 1, that is $\ell'_i = \sigma(f_i) - y_i$: the predicted probability minus the label.
#
# **Step 3: let the specialist take one small step.** Gradient descent with a step size $\eta$ moves it
# to $c_k = 1 - \eta D_k$. Over a short distance the risk changes by its slope times that distance, so
#
# $$R_k(f) - R_k(c_k f) = \eta D_k^2 + O(\eta^2).$$
#
# Add this up over the environments. The factor $\eta$ only rescales the penalty's weight $\lambda$, so
# we drop it. What remains is the *gradient penalty*,
#
# $$P = \sum_{k=1}^K D_k^2 .$$
#
# It takes two lines. `shares` has a row for each example, and a column for each environment.


# %%
def gradient_penalty(scores, y, shares):
    slopes = (scores.sigmoid() - y) * scores  # ℓ′·f, for each row
    return (shares * slopes[:, None]).mean(0).square().sum()


# %% [markdown]
# We can test the derivation. Take a predictor that sums all ten features, and let the time $t$ be a row's
# share in the second environment. The specialists' gain, divided by $\eta$, should approach $P$ as $\eta$ shrinks.
# We use 2,000 rows in double precision, so that rounding cannot hide a mistake.

# %%
data = TIME[0].train().thinned(1000)
data = replace(data, x=data.x.double(), y=data.y.double(), z=data.z.double())
scores, shares = data.x.sum(1), torch.hstack([1 - data.z, data.z])


def gain(eta):
    c = torch.ones(2, dtype=torch.float64, requires_grad=True)
    signed = (2 * data.y - 1) * scores  # positive where the prediction is right

    def risk(c):  # Σ_k R_k(c_k f)
        return (shares * F.softplus(-signed[:, None] * c)).mean(0).sum()

    (slopes,) = torch.autograd.grad(risk(c), c)
    return (risk(c) - risk(c - eta * slopes)).item()


gains = {eta: gain(eta) / eta for eta in (1, 0.1, 0.0001)}
penalty = gradient_penalty(scores, data.y, shares).item()
assert np.isclose(gains[0.0001], penalty, rtol=1e-3)
assert np.isclose(IF.zin_penalty(scores, data.y, shares, "binary"), penalty)

# %% tags=["remove-input"]
report.say(
    "Divided by $\\eta$, the gain is "
    + ", ".join(f"{value:.5f} at $\\eta$ = {eta:g}" for eta, value in gains.items())
    + f". The gradient penalty is {penalty:.5f}, by our function and by the library's."
)

# %% [markdown]
# What did the three steps cost? The risk is convex in $c$, so $D_k = 0$ means that no rescaling at all
# helps in environment $k$. Steps 2 and 3 therefore change the size of the penalty, but not which
# predictors pay nothing. Step 1 is the real loss. A free specialist could also change the weight of one
# feature against another, and a predictor can have $P = 0$ although such a specialist would beat it. So the
# paper's theorems, which are about objective (2), do not cover the gradient penalty. It has to prove itself by
# experiment.
#
# ## ZIN from scratch
#
# Training is a game between two players. The predictor $f$ wants a small risk and a small penalty. The
# partition $\rho$, a small network of $z$, wants a large penalty:
#
# $$\min_f \max_\rho \; R(f) + \lambda P(f, \rho).$$
#
# The authors' code lets them move in turn, in two stages of equal length.
#
# 1. In the *warm-up*, $f$ ignores the penalty. It learns as ERM does, spurious features and all. Meanwhile
#    $\rho$ climbs the penalty, and so looks for the split on which that predictor is least stable.
# 2. Then $\rho$ is frozen, and $f$ descends $(R + \lambda P)/(1 + \lambda)$, with $\lambda$ = 10,000. The
#    division does not move the minimum. It keeps the gradients from growing with $\lambda$.
#
# In both stages $R$ includes a small weight decay. With $K = 2$, one output of $\rho$ is enough: its
# logistic function is the share in the first environment, and the rest goes to the second.


# %%
def decay(f):
    return 0.001 * sum(w.square().sum() for w in f.parameters())


def train_zin(f, rho, x, y, z, steps, lr, lam=10_000):
    z = (z - z.mean(0)) / z.std(0, correction=0)
    descend = torch.optim.Adam(f.parameters(), lr)
    ascend = torch.optim.Adam(rho.parameters(), 0.001, maximize=True)
    for step in range(steps):
        scores, first = f(x)[:, 0], rho(z).sigmoid()
        shares = torch.hstack([first, 1 - first])
        loss = F.binary_cross_entropy_with_logits(scores, y) + decay(f)
        if step < steps / 2:  # The warm-up: ρ looks for a split.
            ascend.zero_grad()
            gradient_penalty(scores.detach(), y, shares).backward()
            ascend.step()
        else:  # f has to fit both parts of that split.
            penalty = gradient_penalty(scores, y, shares.detach())
            loss = (loss + lam * penalty) / (1 + lam)
        descend.zero_grad()
        loss.backward()
        descend.step()
    return f


# %% [markdown]
# In the library this is `GradientZIN`, which the book calls *ZIN (authors' code)*. It is our own
# implementation of what their code does. To compare the two, we give our loop the library's starting
# weights: a linear $f$, and a $\rho$ with 16 hidden units. A few hundred steps at a high learning rate should then bring
# both to the same place.

# %%
untrained = GradientZIN(warmup=0).fit(data, steps=1, record=[0])
start = untrained.history[0].to_module()
rho = untrained.partition.network.to_module(untrained.partition.weights[:, 0], 1)


def weights(f):
    return torch.cat([f.weight[0], f.bias]).detach()[:, None]


our_zin = train_zin(deepcopy(start), rho, data.x, data.y, data.z, steps=400, lr=0.05)
library_zin = GradientZIN(lr=0.05).fit(data, steps=400)
torch.testing.assert_close(weights(our_zin), library_zin.weights, atol=1e-4, rtol=0)

# %% [markdown]
# The assertion passes, so all eleven weights agree to within 0.0001.
#
# ## EIIL from scratch
#
# What if there is no $z$? EIIL {cite:p}`creager2021` gives every row a free share of its own. It first
# trains ERM, then picks the two environments that give ERM the largest gradient penalty, and then trains a
# new predictor with that penalty.
#
# The middle step needs no search. However we split the rows, $D_1 + D_2$ is the same: the mean of
# $\ell'_i f_i$ over all of them. With their sum fixed, $D_1^2 + D_2^2$ is largest when the two are as far apart
# as possible. So one environment takes every row with $\ell'_i f_i > 0$, and the other takes the rest. And
# $\ell'_i f_i = (\sigma(f_i) - y_i) f_i$ is positive exactly when the score has the wrong sign. **EIIL's
# environments are the rows that ERM gets wrong, and the rows that it gets right.**
#
# The first group is much the smaller. So the last stage weights the rows to make both count equally, in
# the risk and in the penalty.


# %%
def train_eiil(start, x, y, steps, lr, lam=10_000):
    def train(shares, length):
        f = deepcopy(start)
        descend = torch.optim.Adam(f.parameters(), lr)
        for step in range(length):
            scores = f(x)[:, 0]
            loss = F.binary_cross_entropy_with_logits(scores, y, shares.sum(1))
            loss = loss + decay(f)
            if step >= steps / 2:
                loss = (loss + lam * gradient_penalty(scores, y, shares)) / (1 + lam)
            descend.zero_grad()
            loss.backward()
            descend.step()
        return f

    erm = train(torch.ones_like(y)[:, None], steps // 2)  # Stops before the penalty.
    wrong = (erm(x)[:, 0] > 0) != y
    member = torch.column_stack([wrong, ~wrong]).to(x)
    return erm, train(member / member.mean(0) / 2, steps)


# %% [markdown]
# The library calls this `EIIL`, and the book *EIIL (two-stage)*. We make the same check. Then we look at
# what our loops have learnt, by adding up their weights on each block of five features.

# %%
our_erm, our_eiil = train_eiil(start, data.x, data.y, steps=400, lr=0.05)
library_eiil = EIIL(lr=0.05).fit(data, steps=400)
torch.testing.assert_close(weights(our_eiil), library_eiil.weights, atol=1e-4, rtol=0)

loops = {"erm": our_erm, "zin-gradient": our_zin, "eiil": our_eiil}
learnt = pd.DataFrame(
    {
        "Invariant weights": f.weight[0, :5].sum().item(),
        "Spurious weights": f.weight[0, 5:].sum().item(),
        "Worst accuracy": 100 * TIME[0].accuracy(weights(f)).min().item(),
    }
    for f in loops.values()
)

# %% tags=["remove-input"]
report.table(
    learnt.set_axis([*map(report.label, loops)]),
    f"Our own loops in the setting {TIME[0].label}. A good classifier has a positive invariant sum "
    f"and a spurious sum near zero. The ceiling on its accuracy is {100 * TIME[0].ceiling:.1f}%. "
    "So short a run takes ZIN (authors' code) only part of the way there. "
    "Why EIIL can fail here is explained below, under “The baselines that have no Z”.",
    budget="one seed, 2,000 rows, 400 steps (200 for ERM)",
    digits=2,
)

# %% [markdown]
# ## Figure 1: the inferred environments
#
# From here on we use the library, which trains many models side by side. The authors take 10,000 steps at
# a learning rate of 0.005. When we take fewer steps, we raise the learning rate in proportion. In the six time settings we always
# give IRM and ZIN (authors' code) the full 10,000.
#
# Does $\rho$ find the true environments? It is frozen when the warm-up ends, so we need to train only that
# far. We take the first setting in time and the first in space, and count the rows that end on the correct side
# of the true boundary.

# %%
pace = 10_000 / steps
lr = 0.005 * pace
partitions, agreement = {}, {}
for where, problem, rate, length in [
    ("time", TIME[0], 0.005, 10_000),
    ("space", SPACE[0], lr, steps),
]:
    sets = [problem.train(seed) for seed in range(seeds)]
    fit = GradientZIN(lr=rate, warmup=1).fit(sets, steps=(length + 1) // 2)
    z = sets[0].z  # Every seed has the same times or places.
    first = fit.environments(z)[:, 0].numpy()
    same = ((first > 0.5) == (z[:, -1].numpy() > 0.5)).mean(1)
    # Which inferred environment is called the first is arbitrary.
    partitions[where] = z.numpy(), np.where(same[:, None] > 0.5, first, 1 - first)
    agreement[where] = Estimate.of(100 * np.maximum(same, 1 - same))

# %% tags=["hide-input"]
fig, (left, right) = plt.subplots(1, 2, figsize=(6.4, 2.8), width_ratios=(1.1, 1))
t, found = partitions["time"]
lines = pd.DataFrame(found.T, t[:, 0])[::10].melt(ignore_index=False, var_name="seed")
each_seed = {"units": "seed", "estimator": None, "color": GradientZIN.color}
sns.lineplot(lines.reset_index(), x="index", y="value", **each_seed, ax=left)
left.axvline(0.5, color="black", ls=":")
left.set(xlabel="time t", ylabel="ρ(t), one line a seed", title="0.999, then 0.7")
r, found = partitions["space"]
grid = pd.DataFrame({"r1": r[:, 0], "r2": r[:, 1], "rho": found[0]})
grid = grid.pivot(index="r2", columns="r1", values="rho")
image = right.imshow(grid, origin="lower", extent=(0, 1, 0, 1), vmin=0, vmax=1)
for line in (right.axhline, right.axvline):
    line(0.5, color="white", gapcolor="black", ls=":")
right.set(xlabel="r₁", ylabel="r₂", title="0.999 below, 0.7 above")
fig.colorbar(image, label="ρ(r), first seed")
report.figure(
    fig,
    "Our version of the paper's Figure 1: a row's share ρ in one of the two environments of "
    "ZIN (authors' code). "
    "The titles give the spurious sign's agreement with the label. Dotted lines are the true boundaries, which the method "
    "is not told. In space, two environments suffice if it merges the quarters that are alike.",
    alt="Left: curves that rise from 0 to 1 around time one half. Right: a square whose lower half is "
    "dark and whose upper half is light.",
    budget=f"{seeds} seeds; the warm-up, which is half of 10,000 steps in time and of {steps:,} in space",
    headline=True,
)

# %% tags=["remove-input"]
report.claim(
    "zin/figure-1",
    statement="ZIN finds the change in time, and in space merges the duplicated environments.",
    printed="a picture of each partition",
    measured=f"Per cent of rows on the right side of the boundary: {agreement['time']:.1f} in time, "
    f"and {agreement['space']:.1f} in space",
    criterion="At least 95% in both, on average over seeds.",
    **vars(judge(agreement.values(), low=95).given(steps == 10_000)),
)

# %% [markdown]
# ## Tables 1 and 2: accuracy in time and in space
#
# We compare seven methods. [The reference page](../book/zin-methods.md) has their details.
#
# - **ERM** minimises the risk, and ignores $Z$.
# - **EIIL (two-stage)** is the method that we have just built, and the one that the paper's text describes.
# - **EIIL (joint)** is the variant in the authors' code. It is ZIN's loop with a free number for each row in
#   place of the network $\rho$, and it never freezes them. We compare the printed EIIL with this one.
# - **HRM** {cite:p}`liu2021` clusters the rows, and then drops the features on which the clusters disagree.
# - **IRM** is the gradient penalty on the true environments. It is told what ZIN has to find out.
# - **ZIN (authors' code)** is the loop above.
# - **ZIN (default)** is [this library's own method](../book/default-zin.md), and no part of the
#   reproduction.
#
# A `sweep` trains every method on every problem for each seed, and returns a table with one row for each
# run. With `search="published"` it tunes nothing, and uses the settings that we give it.

# %%
run = partial(sweep, search="published", seeds=seeds, steps=steps)
erm = ERM(lr=lr, decay=0.002)
baselines = [
    erm,
    JointEIIL(lr=lr, partition_lr=0.001 * pace),
    EIIL(lr=lr),
    HRM(lr=lr, decay=0.002, rounds=hrm_rounds),
]
parts = [
    run(TIME + SPACE, baselines),
    run(TIME, [IRM(), GradientZIN()], steps=10_000),
    run(SPACE, [IRM(lr=lr), GradientZIN(lr=lr)]),
    run(TIME + SPACE, ZIN(), steps=300),
]
rows = pd.concat(parts, ignore_index=True)

# %% [markdown]
# Two small functions pick out our numbers and the paper's, in the same order.

# %%
tables = {1: TIME, 2: SPACE}
columns = {"mean": "test_accuracy", "worst": "test_worst_accuracy"}
in_paper = {"erm": "ERM", "eiil-joint": "EIIL", "hrm": "HRM", "irm": "IRM"}
in_paper["zin-gradient"] = "ZIN"


def ours(number, method, score="worst", rows=rows):
    """Per cent, with a row for each setting of the table and a column for each seed."""
    own = rows[rows.method == method]
    grid = own.pivot(index="problem", columns="seed", values=columns[score])
    return 100 * grid.loc[[problem.label for problem in tables[number]]].to_numpy()


def printed(number, method, score="worst"):
    table = report.printed(f"zin-table-{number}")
    return table[table.method == in_paper[method]][score].to_numpy()


ceilings = 100 * np.array([problem.ceiling for problem in TIME])  # The same in space.

# %% tags=["hide-input"]
short = "" if steps == 10_000 else "10,000 for IRM and ZIN (authors' code) in time; "
budget = f"{seeds} seeds; {steps:,} steps; {short}300 for ZIN (default)"
shown = ["erm", "eiil-joint", "eiil", "hrm", "irm", "zin-gradient", "zin"]


def by_setting(lines, problems):
    p_spu = [", ".join(f"{p:g}" for p in problem.p_spu) for problem in problems]
    heads = pd.MultiIndex.from_arrays([p_spu, [f"{p.p_inv:g}" for p in problems]])
    names, values = zip(*lines, strict=True)
    return pd.DataFrame(np.array(values), names, heads)


def show_table(number, score):
    lines = []
    for name in shown:
        lines.append((report.label(name), ours(number, name, score).mean(1)))
        if name in in_paper:
            lines.append(("(printed)", printed(number, name, score)))
    report.table(
        by_setting([*lines, ("Ceiling", ceilings)], tables[number]),
        f"Table {number}, in {('time', 'space')[number - 1]}: {score} test accuracy in per cent. "
        "Our rows are means over seeds, with the paper's under them. The upper heading is the spurious "
        "sign's agreement with the label in each training environment, and the lower one is the "
        "invariant sign's.",
        budget=budget,
        digits=1,
        headline=True,
    )


show_table(1, "worst")
show_table(2, "worst")

# %% [markdown]
# The paper also prints the mean accuracy. The four test values of $p_\text{spu}$ average $1/2$, so by
# {prf:ref}`the proposition <time-and-space-line>` this is the accuracy where the spurious features are pure noise.

# %% tags=["remove-input"]
show_table(1, "mean")
show_table(2, "mean")
report.download(rows, "runs", "Every run of Tables 1 and 2")

# %% [markdown]
# An average over seeds hides how much one run differs from the next, so here is every run of four of the
# methods.

# %% tags=["hide-input"]
fig, axes = plt.subplots(2, 1, figsize=(6.2, 7), sharex=True)
four, places = ["erm", "irm", "zin-gradient", "zin"], np.arange(6)
for ax, (number, problems) in zip(axes, tables.items(), strict=True):
    order = [problem.label for problem in problems]
    part = rows[rows.problem.isin(order) & rows.method.isin(four)]
    part = part.assign(worst=100 * part.test_worst_accuracy)
    style = {"order": order, "hue_order": [*map(report.label, four)], "alpha": 0.7}
    style |= {"dodge": True, "jitter": False, "size": 5}
    sns.stripplot(**plots.by_method(part), x="worst", y="problem", **style, ax=ax)
    ax.vlines(ceilings, places - 0.45, places + 0.45, "black", ":", label="ceiling")
    at = np.concatenate([places + shift for shift in (-0.3, -0.1, 0.1)])
    values = np.concatenate([printed(number, name) for name in four[:3]])
    ax.plot(values, at, "|", color="black", ms=7, label="printed")
    ax.hlines(places[1:] - 0.5, 0, 95, "0.9", lw=0.8)
    ax.set(xlabel="worst accuracy (%)", ylabel="", xlim=(0, 95), ylim=(5.5, -0.5))
    ax.set_title(("time", "space")[number - 1])
    ax.get_legend().remove()
fig.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
below = {m: ceilings.mean() - np.mean([ours(n, m) for n in tables]) for m in four}
report.figure(
    fig,
    "Worst test accuracy in each setting, one dot a seed. On average, ERM is "
    f"{below['erm']:.0f} points below the ceiling, IRM {below['irm']:.0f}, and ZIN (authors' code) "
    f"{below['zin-gradient']:.0f}.",
    alt="Two strip plots over six settings. ERM's dots lie between 5 and 65 per cent, and those of "
    "IRM and both ZINs lie near the dotted ceiling, mostly beside the printed values.",
    budget=budget,
)

# %% [markdown]
# ### Are the printed rows reproduced?
#
# The paper gives no error bars. We call a row reproduced if its printed values lie within **5 points**
# of our expected ones, on average over the six settings and without regard to sign. The margin is fixed,
# and our whole interval must lie on one side of it
# ([the general rule](../book/full-protocol.md#how-an-experiment-is-judged)).
#
# Why 5? A printed value appears to be a single run. The authors' test environments have 1,250 rows, which
# alone gives it a standard error of up to 1.4 points, and its training rows add more. A much tighter
# margin would blame the paper for its luck. And 5 points is under a fifth of ZIN's smallest printed
# lead over ERM in worst accuracy. We had seen the means of eight seeds when we fixed the margins of this chapter.
#
# Noise makes absolute differences look larger than they are, so they need some care. The mean of six absolute
# values is the largest of the 64 means that we get by giving each a plus or a minus sign. Each of those is
# an ordinary average with an honest interval, and we ask that all of them be at most 5.


# %%
def distances(number, method, score):
    gaps = ours(number, method, score) - printed(number, method, score)[:, None]
    return signed_means([Estimate.of(setting) for setting in gaps])


def reproduced(number, method):
    both = distances(number, method, "mean") + distances(number, method, "worst")
    return judge(both, high=5)


# %% tags=["remove-input"]
for number in tables:
    for name in ("erm", "eiil-joint", "irm", "zin-gradient"):
        size = {
            s: max(distances(number, name, s), key=lambda e: e.value) for s in columns
        }
        largest = max(
            abs(ours(number, name, s).mean(1) - printed(number, name, s)).max()
            for s in columns
        )
        # ERM's problem is convex, so a few long steps end where many short ones do.
        full = (
            steps == 10_000 or name == "erm" or (number == 1 and name != "eiil-joint")
        )
        report.claim(
            f"zin/table-{number}/{in_paper[name].lower()}",
            statement=f"In {('time', 'space')[number - 1]}, {report.label(name)} has the printed "
            "accuracies under the authors' settings.",
            printed="worst " + ", ".join(f"{v:.1f}" for v in printed(number, name)),
            measured="worst "
            + ", ".join(f"{v:.1f}" for v in ours(number, name).mean(1))
            + f". Mean absolute difference {size['worst']:.1f} in worst and "
            f"{size['mean']:.1f} in mean accuracy; {largest:.1f} in the farthest cell",
            criterion="In both mean and worst accuracy, the mean absolute difference from the "
            "printed values is at most 5 points."
            + " Deciding takes the authors' 10,000 steps."
            * (not full),
            **vars(reproduced(number, name).given(full)),
            erratum="erratum-synthetic-settings" if name == "zin-gradient" else "",
        )
above = (ours(1, "zin-gradient").mean(1) - printed(1, "zin-gradient")).mean()
twins = printed(2, "erm")[[0, 1, 4, 5]] - printed(1, "erm")[:4]
report.say(
    f"""In Table 1, our runs of ZIN (authors' code) differ from the printed worst
accuracies by {above:+.1f} points on average. Runs of the authors' code with one seed share their random
numbers, so one unlucky draw would move all the printed columns in the same direction. The
printed ERM rows hint at such a draw. The first four settings of Table 1 each have a twin in Table 2 with
the same pooled distribution, and all four print a worst accuracy below their twin's, by
{twins.min():.1f} to {twins.max():.1f} points."""
)

# %% [markdown]
# ### ZIN against IRM
#
# The paper says that ZIN comes very close to IRM in time, and beats it in space. Those are small
# differences, which need a finer test. Both methods train on the same rows, so we subtract their accuracies seed by
# seed, and the luck of the draw cancels.

# %%
lead = {}
for number in tables:
    paired = ours(number, "zin-gradient") - ours(number, "irm")
    lead[number] = sum(map(Estimate.of, paired), Estimate(0)) * (1 / 6)

# %% tags=["remove-input"]
claimed = {n: (printed(n, "zin-gradient") - printed(n, "irm")).mean() for n in tables}
report.claim(
    "zin/table-1/near-irm",
    statement="In time, ZIN (authors' code) comes very close to IRM, which is told the environments.",
    printed=f"ZIN minus IRM in worst accuracy: {claimed[1]:+.1f} on average",
    measured=f"{lead[1]:+.1f}",
    criterion="It trails by at most 1.4 points on average, the standard error of the authors' "
    "test.",
    **vars(judge([lead[1]], low=-1.4)),
)
report.claim(
    "zin/table-2/above-irm",
    statement="In space, ZIN (authors' code) does better than IRM on the four true environments.",
    printed=f"ZIN minus IRM in worst accuracy: {claimed[2]:+.1f} on average",
    measured=f"{lead[2]:+.1f}",
    criterion=f"It leads by at least {claimed[2] / 2:.1f} points on average, half the "
    "printed lead.",
    **vars(judge([lead[2]], low=claimed[2] / 2).given(steps == 10_000)),
)

# %% [markdown]
# How could inferred environments beat the true ones? The paper suspects the duplicates among the four, and
# here is one way in which they could do harm. Two quarters with the same $p_\text{spu}$ differ only by
# sampling noise. At so large a $\lambda$, IRM must bend the classifier to remove that difference too, and
# the longer it trains the more it bends. ZIN's two environments ask for less.
#
# ### The baselines that have no Z

# %% tags=["remove-input"]
joint = np.concatenate([ours(n, "eiil-joint", "mean").mean(1) for n in tables])
paper = np.concatenate([printed(n, "eiil-joint", "mean") for n in tables])
clean = rows[rows.method == "hrm"].spurious_weight == 0
caveat = (
    " That method never settles, so the two are comparable only at the authors' 10,000 steps, "
    f"and this run took {steps:,}."
)
report.say(
    f"""**EIIL** separates the rows that the model gets right from those that it gets wrong. If the model
read only the spurious features, that would be a good split: it would expose them, and leave the invariant
ones stable. But a model that reads the invariant features too is wrong more often where they mislead,
so the split can make them look unstable as well. The paper suggests this as the cause of EIIL's failures, and its
[Corollary 1](necessity.py) says that a free share for each row forfeits ZIN's guarantee. Over the twelve settings, the paper prints mean accuracies from
{paper.min():.0f}% to {paper.max():.0f}%, and EIIL (joint) gives {joint.min():.0f}% to
{joint.max():.0f}%.{caveat * (steps != 10_000)}

**HRM** is printed at chance in every setting. The version that we implement is a regression method, so the
classifier here is our adaptation, and we record no verdict on it. Ours drops all five spurious
features in {clean.sum() or "none"} of its {len(clean)} runs."""
)

# %% [markdown]
# A poor score for a baseline may be a bug in the baseline. So we also run HRM on the kind of problem
# that it was made for: a regression in which selection bias ties the last of ten features to the
# target, positively in 90% of the rows and negatively in the rest. We fit it directly, to see which
# features it `kept`. Its penalty weight was chosen on other seeds.

# %%
biased = [selection_bias(seed=seed).pooled() for seed in range(seeds)]
shifted = selection_bias(strengths=[-3.0], samples=[2000], seed=100)
hrm, plain = HRM(lam=3000).fit(biased, steps=500), ERM().fit(biased, steps=500)
dropped, causes = (~hrm.kept[9]).sum(), hrm.kept[:5].all(0).sum()
hrm_error, plain_error = hrm.error(shifted).mean(), plain.error(shifted).mean()

# %% tags=["remove-input"]
report.say(
    f"HRM drops the biased feature in {dropped} of {seeds} runs, and keeps all five causes in "
    f"{causes}. Where the bias is reversed, its mean squared error is {hrm_error:.2f} against "
    f"ERM's {plain_error:.2f}."
)

# %% [markdown]
# ## Closing the gap to the ceiling
#
# Step 1 of our derivation compares the environments through one number each, and many classifiers that use
# the spurious features can bring two numbers to zero. Objective (2) fits a whole classifier
# in each environment, and so sees more of the difference between them. ZIN (default) takes that idea
# further, and also asks [how each column depends on the label](real-tables.py). It chooses a
# mask on the features, as the paper's theorems do. It has one configuration for all twelve settings,
# developed on seeds from 1000; the seeds here start at 0.
#
# This generator suits a mask, because each feature is purely invariant or purely spurious. For a
# harder test we multiply the features by a random rotation. Every column is then a mixture of both kinds, and no
# mask can succeed. ZIN (default) has to remove the *direction* in which the features shift. A small subclass
# makes this new problem: it rotates the rows, and rotates a classifier's weights back to score it exactly.

# %%
generator = torch.Generator().manual_seed(0)
rotation = torch.linalg.qr(torch.randn(10, 10, generator=generator)).Q


class Rotated(TimeSpace):
    def sample(self, seed=0, *, oracle=False):
        splits = super().sample(seed, oracle=oracle)
        parts = {"train": splits.train, "test": splits.test}
        parts = {name: replace(p, x=p.x @ rotation) for name, p in parts.items()}
        return replace(splits, **parts, validation=None, rotation=rotation)

    def test_errors(self, fit, splits):
        w, bias = fit.weights[:-1], fit.weights[-1:]
        return 1 - self.accuracy(torch.cat([rotation @ w, bias]))


rotated = run([Rotated(p.p_spu, p.p_inv) for p in TIME], ZIN(), steps=300)


# %% tags=["hide-input"]
def gap(accuracies):
    return ceilings.mean() - accuracies.mean()


gaps = {
    GradientZIN.label: [gap(ours(n, "zin-gradient")) for n in tables],
    "(printed)": [gap(printed(n, "zin-gradient")) for n in tables],
    ZIN.label: [gap(ours(n, "zin")) for n in tables],
    f"{ZIN.label}, rotated": [turned := gap(ours(1, "zin", rows=rotated)), np.nan],
}
report.table(
    pd.DataFrame(gaps, index=["Time", "Space"]).T,
    "Points of worst accuracy below the invariant ceiling, averaged over the six settings.",
    budget=budget,
    digits=2,
)
report.download(rotated, "rotated", "The runs on rotated features")
aims = max(gaps[ZIN.label]) <= 0.5, turned <= 2.5
report.say(
    "Our aims for ZIN (default) were a gap of at most 0.5 points on both tables, and 2.5 with rotated "
    f"features. The first is **{'met' if aims[0] else 'missed'}**, and the second is "
    f"**{'met' if aims[1] else 'missed'}**."
)

# %% [markdown]
# ## Where the text and the tables part
#
# ### Tables 1 to 3: the last test environment
#
# The text lists the test environments as $p_\text{spu}$ = 0.999, 0.8, 0.2 and **0.1**. The authors'
# code uses **0.001** for the last. The printed numbers themselves show which was used.
#
# By {prf:ref}`the proposition <time-and-space-line>`, accuracy is a line in $p_\text{spu}$, and a printed pair
# gives us two points on it. The mean accuracy is its value at the mean of the four $p_\text{spu}$. The worst
# is its value at the smallest of them if the line rises, and at the largest if it falls. The line's ends, $B$ at 0 and
# $A$ at 1, are accuracies too, so they must lie between 0 and 100%. We try both directions for every
# pair in Tables 1 to 3, and keep the one that breaks this least.


# %%
def line(mean, worst, p_spu, lowest_at):
    """The accuracy at any p, of a classifier that is at its worst at `lowest_at`."""
    slope = (mean - worst) / (np.mean(p_spu) - lowest_at)
    return lambda p: worst + slope * (p - lowest_at)


def excess(mean, worst, p_spu):
    """By how much the line through a printed pair has to leave [0, 100]."""
    lines = [line(mean, worst, p_spu, at) for at in (min(p_spu), max(p_spu))]
    return min(
        max(0, abs(each(0) - 50) - 50, abs(each(1) - 50) - 50) for each in lines
    )


pairs = pd.concat(report.printed(f"zin-table-{n}") for n in (1, 2, 3))
pairs = pairs[["mean", "worst"]].to_numpy()
over = {
    p_spu[-1]: np.array([excess(*pair, p_spu) for pair in pairs])
    for p_spu in (TEST_TEXT, TEST_CODE)
}

# %% [markdown]
# Our own runs give a second check. ERM trusts the spurious features, so its line rises. We read that line at
# 0.1 and at 0.001, and see which comes closer to the printed worst accuracies.

# %%
misfit = {}
for last in (0.1, 0.001):
    misses = []
    for n in tables:
        accuracy = line(ours(n, "erm", "mean"), ours(n, "erm"), TEST_CODE, 0.001)
        misses.append(printed(n, "erm") - accuracy(last).mean(1))
    misfit[last] = np.sqrt(np.mean(np.square(misses)))

# %% tags=["remove-input"]
mean, low = pairs[over[0.1].argmax()]
clearest = line(mean, low, TEST_TEXT, 0.1)
report.say(
    f"""With 0.1, {(over[0.1] > 0).sum()} of the {len(pairs)} pairs are impossible. The clearest is
ERM's {mean}/{low}: a line that is {low} at 0.1 and {mean} at the mean of the four values has
$A$ = {clearest(1):.1f}% and $B$ = {clearest(0):.1f}%. With 0.001,
{(over[0.001] == 0).sum()} of the {len(pairs)} are possible. Our ERM misses the printed worst accuracies by
{misfit[0.1]:.1f} points (root mean square) when tested with 0.1, and by {misfit[0.001]:.1f} with
0.001. The paper's conclusion is unharmed: its test was harder than its text says."""
)
report.claim(
    "zin/table-1/test-environments",
    statement="Tables 1 to 3 were tested at p_spu = 0.999, 0.8, 0.2 and 0.1.",
    printed="0.1 in the last test environment",
    measured=f"The printed pairs need accuracies up to {over[0.1].max():.1f} points outside 0 to 100 "
    f"with 0.1, and {over[0.001].max():.1f} with 0.001",
    criterion="Every printed pair lies on a line whose ends are within one point of the range 0 to "
    "100. That point allows for the noise of a test set. The repair is 0.001.",
    holds=over[0.1].max() <= 1,
    repair_holds=over[0.001].max() <= 1,
    erratum="erratum-test-environments",
)

# %% [markdown]
# ### The text's own experiment
#
# The text has one invariant feature, drawn from $\mathcal N(\pm1, s^2)$. The label copies that feature's
# *sign* with probability $p_\text{inv}$, so the ceiling is $p_\text{inv}$. There is also just one spurious
# feature. The classifier is a network with 32 hidden units, as is $\rho$, and it trains for 4,000
# steps at a learning rate of 0.001. The text does not give the noise $s$, the weight $\lambda$ or the number of
# rows. We take the last two from the code, and run ERM at two levels of noise to see whether the first matters.
# A network has no exact accuracy, so each of the text's four test environments has 10,000 rows.

# %%
text = [replace(problem, generator="text", noise=noise) for problem in TIME]
quiet = [replace(problem, noise=noise / 2) for problem in text]
slow = 0.001 * pace
network = partial(run, model="mlp:32", steps=round(0.4 * steps))
parts = [
    network(text + quiet, ERM(lr=slow, decay=0.002)),
    network(text, [IRM(lr=slow), GradientZIN(lr=slow, hidden=32)]),
    network(text, ZIN(), steps=300),
]
text_rows = pd.concat(parts, ignore_index=True)
loud = text_rows["problem.noise"] == noise
worst = {m: ours(1, m, rows=text_rows[loud]) for m in text_rows.method.unique()}
halved = ours(1, "erm", rows=text_rows[~loud])

# %% tags=["hide-input"]
lines = [(report.label(name), runs.mean(1)) for name, runs in worst.items()]
lines[1:1] = [
    ("(printed)", printed(1, "erm")),
    ("ERM at half the noise", halved.mean(1)),
]
report.table(
    by_setting([*lines, ("Ceiling", [100 * p.p_inv for p in text])], text),
    f"Worst test accuracy in per cent on the text's generator, with s = {noise:g}, in the settings "
    "of Table 1. The printed row is the paper's ERM.",
    budget=f"{seeds} seeds; {round(0.4 * steps):,} steps; 300 for ZIN (default)",
    digits=1,
)
report.download(text_rows, "text", "The runs on the text's generator")
over_erm = {name: (runs - worst["erm"]).mean() for name, runs in worst.items()}
report.say(
    f"""Here ERM's worst accuracy differs from the printed one by
{worst["erm"].mean() - printed(1, "erm").mean():+.0f} points on average, and halving the noise
moves it by {(halved - worst["erm"]).mean():+.0f}. Since the text leaves the noise open, it does not determine the
tables by itself. Against ERM, the worst accuracy changes by {over_erm["irm"]:+.0f} points with IRM,
{over_erm["zin-gradient"]:+.0f} with ZIN (authors' code) and {over_erm["zin"]:+.0f} with ZIN (default).
Those are averages. In its least favourable setting, ZIN (default) differs from ZIN (authors' code) by
{(worst["zin"] - worst["zin-gradient"]).mean(1).min():+.0f} points."""
)

# %% [markdown]
# ## Exercises
#
# ```{exercise}
# :label: ex-time-and-space-1
#
# The paper prints a mean accuracy of 38.41% for EIIL in the first setting: worse than a coin. Which
# features must such a classifier be misusing? See whether our two versions of EIIL do the same.
# ```

# %% tags=["solution"]
joint, staged = (ours(1, name, "mean")[0].mean() for name in ("eiil-joint", "eiil"))
invariant = our_eiil.weight[0, :5].sum().item()
report.say(
    f"""The mean accuracy is the accuracy where the spurious features are pure noise. To be below
50% there, a classifier must read the *invariant* features with the wrong sign. In that setting
EIIL (joint) has a mean accuracy of {joint:.1f}%, and EIIL (two-stage) of {staged:.1f}%. In the loop that we
wrote, the invariant weights sum to {invariant:+.2f}."""
)

# %% [markdown]
# ```{exercise}
# :label: ex-time-and-space-2
#
# IRM knows the environments, yet stays below the ceiling in the setting (0.999, 0.9), 0.8. Is
# that for lack of data? Give it ten times the rows.
# ```

# %% tags=["solution"]
large = run(replace(TIME[5], samples=25_000), IRM(), steps=10_000)
before, after = ours(1, "irm")[5].mean(), 100 * large.test_worst_accuracy.mean()
report.say(
    f"""Its worst accuracy goes from {before:.1f}% to {after:.1f}%, against a ceiling
of {ceilings[5]:.1f}%. The two periods differ little here, so a spurious weight moves $D_1$ and $D_2$
only slightly apart, and sampling noise can cancel that difference. More rows shrink the noise. They
do not remove the trade between the risk and a penalty of finite weight."""
)

# %% [markdown]
# ```{exercise}
# :label: ex-time-and-space-3
#
# Suppose that the spurious correlation never changes: $p_\text{spu}$ is 0.95 in both periods. Predict
# what ZIN (default) does, and run it.
# ```

# %% tags=["solution"]
steady = TimeSpace((0.95, 0.95), 0.8)
with_zin = 100 * run(steady, ZIN(), steps=300).test_worst_accuracy.mean()
with_erm = 100 * run(steady, erm).test_worst_accuracy.mean()
report.say(
    f"""Time now says nothing about any feature, so [Condition 2](identifiability.py) fails, and
the spurious features look as stable as the invariant ones. The worst accuracy of ZIN (default) is
{with_zin:.1f}% and ERM's is {with_erm:.1f}%, against a ceiling of {100 * steady.ceiling:.1f}%.
[The next chapter](choosing-z.py) is about which $Z$ can help."""
)
