# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Spurious correlations
#
# Train a classifier on photographs of cows and camels, and it may learn to recognise grass. Cows
# usually stand on grass, so the shortcut works until someone photographs a cow on a beach
# {cite:p}`beery2018`. Nothing went wrong in the optimisation: the background really did predict the
# label, in the places where the data were collected.
#
# This book is about one way out. If data come from several places, a learner can look for what
# stays *the same* in all of them. This chapter shows the failure, the idea and the main methods, on
# a problem small enough to draw. We write two of the methods ourselves, in a few lines of torch
# each.
#
# Every chapter starts with its parameters, which [you can change](../book/running.md), and its
# imports. Open the parameters to see where names such as `samples` and `steps` come from. The *budget*
# in a caption says how much data and training went into that result.

# %% tags=["parameters"]
# fmt: off
samples: int = 2000  # Rows in each environment {min: 200, max: 200000, paper: 10000}
steps: int = 1500  # Training steps {min: 100, max: 100000, paper: 5000}
seed: int = 0  # Seed of the data {min: 0, max: 1000000}
# fmt: on

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
import torch
from scipy.stats import norm
from torch.nn.functional import binary_cross_entropy_with_logits as logistic_loss

from invlab import report
from invlab.engine import Dataset, Linear
from invlab.methods import ERM, IBIRM, IGA, ANDMask, IRMv1, VREx
from invlab.report import diagrams, plots

report.setup()

# %% [markdown]
# ## A shortcut that fails
#
# Reduce each photograph to two numbers. The *shape* is $+1$ for a cow and $-1$ for a camel, but it
# is hard to make out, so we add a lot of noise. The *background* is $+1$ for grass and $-1$ for
# sand, and is easy to see. It matches the animal with a probability that depends on where the
# photograph was taken. Each such place is an **environment**.


# %%
def photographs(*match_probabilities):
    """One environment for each probability that the background matches."""
    env = torch.arange(len(match_probabilities)).repeat_interleave(samples)
    animal = torch.randn(len(env)).sign()  # +1 for a cow, -1 for a camel
    matches = torch.rand(len(env)) < torch.tensor(match_probabilities)[env]
    shape = animal + 0.8 * torch.randn(len(env))
    background = torch.where(matches, animal, -animal) + 0.3 * torch.randn(len(env))
    x, y = torch.stack([shape, background], 1), (animal > 0).float()
    return Dataset(x, y, "binary", env)


# %% [markdown]
# We train in two environments, where the background matches 99% and 80% of the time. The
# *validation set* is a fresh sample from the same two. The *test set* comes from a third, where the
# background matches only 10% of the time.
#
# We fit two linear classifiers. One is trained in the ordinary way, which the literature calls
# *empirical risk minimisation* (ERM). The other, V-REx, compares the two training environments, in
# a way that we will build below. For reference, a classifier that reads only the sign of the shape
# is wrong whenever the noise carries the shape across zero.

# %%
torch.manual_seed(seed)
train = photographs(0.99, 0.8)
validation = photographs(0.99, 0.8)
test = photographs(0.1)

erm = ERM().fit(train, steps=steps)
vrex = VREx(beta=1000).fit(train, steps=steps)
erm_error, vrex_error = erm.error(test).item(), vrex.error(test).item()
shape_error = norm.cdf(-1 / 0.8)

# %% tags=["hide-input"]
budget = f"{samples:,} rows per environment, {steps:,} steps"
hurried = f" In {steps} steps, training may not have finished." * (steps < 1000)
fig, axes = plt.subplots(2, 2, figsize=(6, 4.6), sharex=True, sharey=True)
panels = {"Training: matches 99%": (train, 0), "Training: matches 80%": (train, 1)}
panels["Test: matches 10%"] = (test, 0)
heights = np.array([-2.2, 2.2])
for ax, (title, (data, e)) in zip(axes.flat, panels.items(), strict=False):
    x, y = data.x[data.env == e][:500].numpy(), data.y[data.env == e][:500]
    animal, inks = np.where(y, "cow", "camel"), {"cow": "#0072B2", "camel": "#E69F00"}
    look = {"palette": inks, "markers": {"cow": "o", "camel": "^"}, "linewidth": 0}
    sns.scatterplot(
        x=x[:, 0], y=x[:, 1], hue=animal, style=animal, s=12, ax=ax, **look
    )
    for fit, name, dash in ((erm, "erm", "--"), (vrex, "v-rex", "-")):
        w = fit.weights[:, 0].numpy()
        line = {"color": report.color(name), "label": report.label(name)}
        ax.plot(-(w[1] * heights + w[2]) / w[0], heights, dash, **line)
    ax.set(title=title, xlabel="shape", ylabel="background")
    ax.set(xlim=(-3.3, 3.3), ylim=heights)
    ax.get_legend().remove()
axes[1, 1].set_axis_off()
axes[1, 1].legend(*ax.get_legend_handles_labels(), loc="center", markerscale=2)
tilt = [(fit.weights[1, 0] / fit.weights[0, 0]).item() for fit in (erm, vrex)]
report.figure(
    fig,
    f"Ordinary training (ERM) gives the background {tilt[0]:.2f} times the weight of the shape, and "
    f"gets {erm_error:.0%} of the test photographs wrong. V-REx, which compares the two training "
    f"environments, gives it {tilt[1]:.2f} times, and gets {vrex_error:.0%} wrong. A vertical "
    f"boundary at zero, which reads the shape alone, would get {shape_error:.0%} wrong.{hurried}",
    alt="Cows and camels by shape and background in three environments, with the decision "
    "boundaries of ERM and V-REx.",
    budget=budget,
)

# %% [markdown]
# ## Invariant and spurious features
#
# A *causal diagram* shows how the data were made, with an arrow from each variable to those that
# are computed from it. It makes plain how our two features differ.

# %% tags=["hide-input"]
ax = diagrams.causal(
    {"shape": (0, 0), "animal": (1, 0), "background": (2.3, 0), "place": (2.3, 1)},
    [("animal", "shape")],
    changing=[("animal", "background"), ("place", "background")],
)
report.figure(
    ax.figure,
    "The animal determines the shape in the same way everywhere (black). How it determines the "
    "background depends on the place (dashed orange).",
    alt="A black arrow from animal to shape. Dashed arrows from animal and from place to background.",
)

# %% [markdown]
# Split the features into $x = (x_\text{inv}, x_\text{spu})$. The **invariant** features are those
# for which $\Pr(Y \mid X_\text{inv})$ is the same in every environment, including the ones we have
# not seen. The rest are **spurious**: they may predict the label, but how they do so changes. Here
# cows and camels are equally common everywhere, so the shape is invariant. We know that because we
# wrote the generator. The learner sees only two columns of numbers, and each row's environment.
#
# A model with weights $w$ gives each row a score $f$, and predicts a cow when $f > 0$. Ours is
# linear, $f = w^\top x + b$. Its **risk** in environment $e$ is its mean loss over the $n$ rows
# there,
#
# $$R_e(w) = \frac1n \sum_{i \in e} \ell(f_i, y_i).$$
#
# For two classes, $\ell$ is the logistic loss: the model gives a cow the probability
# $\sigma(f) = 1/(1 + e^{-f})$, and pays minus the logarithm of the probability that it gave to the
# truth. For regression it is the squared error. We write $g_e = \nabla R_e$ for the gradient, and
# $\bar R$ and $\bar g$ for the means over the $n_\text{env}$ training environments.
# [One page](../book/notation.md) lists all our symbols.
#
# In torch, the risks take two lines, because each environment's rows lie together. We also need a
# training loop. It minimises whatever function of the scores we give it.


# %%
def risks(scores):
    """The mean loss in each of the two training environments."""
    losses = logistic_loss(scores, train.y, reduction="none")
    return losses.view(2, samples).mean(1)


def minimise(objective, steps):
    w = torch.zeros(3, requires_grad=True)  # Shape, background and bias.
    optimizer = torch.optim.Adam([w], lr=0.01)
    for _ in range(steps):
        optimizer.zero_grad()
        objective(train.x @ w[:2] + w[2]).backward()
        optimizer.step()
    return w.detach()


# %% [markdown]
# ERM minimises $\bar R$. It uses the background because the background lowers $\bar R$, and more
# data of the same kind would only make it surer. To do better, we must ask for something other than
# a low risk.
#
# ## The idea: distrust what changes
#
# The two training environments hold a clue. A model that leans on the background does better where
# the background matches 99% of the time than where it matches 80%. A model that uses only the shape
# does equally well in both. So we can charge a model for doing unequally well. V-REx
# {cite:p}`krueger2021` charges the variance of the risks, with a weight $\beta$ that we choose:
#
# $$\bar R + \beta \operatorname{Var}_e R_e .$$


# %%
def vrex_objective(scores, beta=1000):
    risk = risks(scores)
    return risk.mean() + beta * risk.var(correction=0)


w = minimise(vrex_objective, steps)

# %% tags=["remove-input"]
report.say(
    f"This loop puts a weight of {w[0]:z.2f} on the shape and {w[1]:z.2f} on the background. "
    f"ERM's weights were {erm.weights[0, 0]:z.2f} and {erm.weights[1, 0]:z.2f}.{hurried}"
)

# %% [markdown]
# ## IRM from scratch
#
# Equal risks can be too much to ask. If one place happens to have more borderline cases, even the
# right classifier does worse there. *Invariant risk minimisation* (IRM) {cite:p}`arjovsky2019` asks
# for something else: that no environment would want to *correct* the model. If a score of 2 means
# "88% sure of a cow" in one environment, it should mean that in all of them.
#
# The practical version, IRMv1, allows the simplest corrections. Each environment may imagine
# replacing the score $f$ by $uf + v$, which rescales it and shifts it. If the score is already
# right for that environment, then its risk is least at $u = 1$ and $v = 0$, and so the risk's derivatives
# in $u$ and in $v$ are both zero there. The penalty is the sum of their squares:
#
# $$
# P = \sum_e \bigg[\Big(\frac{\partial R_e}{\partial u}\Big)^2 + \Big(\frac{\partial R_e}{\partial v}\Big)^2\bigg].
# $$
#
# We never change $u$ and $v$. They exist only so that we can differentiate by them. The objective
# is $(1 - \lambda) \bar R + \lambda P$, with $\lambda$ between 0 and 1. This form, with the shift,
# is that of {cite:t}`aubin2021`, whose benchmark we use later. (The chapters on ZIN use a form without
# the shift, and call it just IRM.) Training has to differentiate the
# derivatives, which is what `create_graph` allows.


# %%
def slopes(scores):
    """Each environment's derivative in its own dummy scale, and in its own shift."""
    scale = torch.ones(2, requires_grad=True)
    shift = torch.zeros(2, requires_grad=True)
    corrected = scale[:, None] * scores.view(2, samples) + shift[:, None]
    total = risks(corrected.flatten()).sum()
    return torch.autograd.grad(total, [scale, shift], create_graph=True)


def irm_objective(scores, lam=0.5):
    by_scale, by_shift = slopes(scores)
    penalty = (by_scale**2 + by_shift**2).sum()
    return (1 - lam) * risks(scores).mean() + lam * penalty


# %% [markdown]
# To see what the penalty notices, we take the derivative in the scale for two models: ERM's, and
# the best one that uses the shape alone. By Bayes' rule, the latter has the weight $2/0.8^2$.

# %%
models = {"ERM": erm.weights[:, 0], "shape alone": torch.tensor([2 / 0.8**2, 0, 0])}
by_scale = {
    name: slopes(train.x @ w[:2] + w[2])[0].tolist() for name, w in models.items()
}

# %% tags=["hide-input"]
report.table(
    pd.DataFrame(by_scale, index=["matches 99%", "matches 80%"]),
    "The derivative of each environment's risk in the scale. A negative one asks for more confident "
    "scores, and a positive one for less confident scores. For the shape alone, both would be zero "
    "with unlimited data."
    + " ERM's model is pulled in opposite directions, and that is what IRMv1 charges for."
    * (by_scale["ERM"][0] < 0 < by_scale["ERM"][1])
    + hurried,
    budget=budget,
)

# %% [markdown]
# The library's `IRMv1` uses a closed form for these derivatives, and an optimiser of its own. From
# the same start, it should still take the same steps as our loop. The assertion stops the book from
# building if it does not.

# %%
ours = minimise(irm_objective, steps=200)
theirs = IRMv1(lam=0.5).fit(train, steps=200, model=Linear(zeros=True)).weights[:, 0]
assert torch.allclose(ours, theirs, atol=1e-3)

# %% tags=["remove-input"]
report.say(
    f"After 200 steps, both have a weight of {ours[0]:z.3f} on the shape and {ours[1]:z.3f} on the "
    f"background. The largest difference between them is {(ours - theirs).abs().max():.0e}. "
    "This short run only compares the two implementations. Next we give the library the full "
    "budget, and vary $\\lambda$."
)

# %% [markdown]
# ## Five methods side by side
#
# Most methods in this book follow that pattern. They differ in *what* they ask to be the same.
#
# **V-REx**
# : Equal risks. The name stands for risk extrapolation with the variance.
#
# **IRMv1**
# : A score that no environment would rescale or shift.
#
# **IB-IRM** {cite:p}`ahuja2021`
# : The same, with a score that varies as little as it can. It adds
#   $\lambda_\text{IB} \operatorname{Var} f$ to IRMv1. IB stands for information bottleneck.
#
# **IGA** {cite:p}`koyama2020`
# : Equal gradients. It adds $\lambda \sum_e \lVert g_e - \bar g\rVert^2$ to the mean risk. The name
#   stands for inter-environmental gradient alignment.
#
# **AND-mask** {cite:p}`parascandolo2020`
# : Gradients of the same sign. It has no penalty. The environments vote on which way each weight
#   should move, and the weight moves only if their agreement reaches a threshold $\tau$. We
#   [build it later](mask-probabilities.py).
#
# The [reference](../book/methods.md) has all their equations. In the library, a list of values
# trains one model for each, all at once. Here each method goes from a weak setting to a strong one.

# %%
strength = np.logspace(-2, 3, 11)
near_one = strength / (1 + strength)  # So that λ / (1 - λ) is the strength.
methods = [
    VREx(beta=strength),
    IRMv1(lam=near_one),
    IBIRM(lam=near_one, gamma=0.1 * (1 - near_one)),
    IGA(lam=strength),
    ANDMask(tau=np.linspace(0, 1, 11)),
]
runs = []
for method in methods:
    fit = method.fit(train, steps=steps)
    errors = {"validation": fit.error(validation)[0], "test": fit.error(test)[0]}
    runs.append(pd.DataFrame({"method": method.name, "strength": strength, **errors}))
runs = pd.concat(runs, ignore_index=True)

# %% tags=["hide-input"]
fig, axes = plt.subplots(1, 2, figsize=(6.5, 3.5), sharex=True, sharey=True)
for ax, split in zip(axes, ("validation", "test"), strict=True):
    plots.curves(runs, "strength", split, ax=ax, marker="o", markersize=4)
    ax.axhline(shape_error, color="black", lw=1, ls=":", label="shape alone")
    ax.set(xscale="log", title=f"{split.title()} set", ylabel="error")
    ax.get_legend().remove()
fig.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=3)
weak, strong = (runs.query("method == 'v-rex'").iloc[i] for i in (0, -1))
trade = strong.validation > weak.validation and strong.test < weak.test
report.figure(
    fig,
    f"From the weakest penalty to the strongest, V-REx's error goes from {weak.validation:.2f} to "
    f"{strong.validation:.2f} on the validation set, and from {weak.test:.2f} to {strong.test:.2f} on "
    "the test set. "
    + "Giving up the background has a price in the training environments, where it helps. "
    * bool(trade)
    + f"For AND-mask, the horizontal axis stands for τ from 0 to 1.{hurried}",
    alt="Validation and test error of five methods against the strength of their penalty.",
    budget=budget,
)
report.download(runs, "strengths", "The errors of every method at every strength.")

# %% [markdown]
# A user has to pick one strength. The usual way is to take the one with the lowest validation
# error. We compare that with the choice of someone who may look at the test set.

# %%
chosen = {
    f"by {split} error": runs.loc[runs.groupby("method")[split].idxmin()]
    for split in ("validation", "test")
}

# %% tags=["hide-input"]
table = pd.DataFrame({k: v.set_index("method")["test"] for k, v in chosen.items()})
report.table(
    table.loc[runs.method.unique()].rename(index=report.label),
    f"Test error after choosing each method's strength. The shape alone gives {shape_error:.3f}. The "
    "last column shows what a method could do, and not what a user would get."
    + " An error below the shape's is luck: in the sample, or in reading the background backwards."
    * bool(runs.test.min() < shape_error),
    budget=budget,
)

# %% [markdown]
# ## Three questions
#
# The last figure and table raise the questions that the rest of the book takes up.
#
# **Which method works when?** Each has a weakness. AND-mask looks only at signs, and here the
# background helps in both training environments, so the mask lets it through until one of them has
# had enough. A strong IRMv1 penalty can fail in another way. A score of zero on every row gains
# nothing from rescaling, so it has almost no penalty, and it is no better than a coin. *Unit tests*
# are small problems built to expose such weaknesses one at a time.
# [The first part](cows-and-camels.py) follows {cite:t}`debartolomeis2022`, "the unit-tests paper",
# through them.
#
# **How do we choose the strength?** The validation set comes from the training environments, where
# the shortcut still works, so it tends to reward the models that take it. Choosing on test data is
# not open to a user. We therefore name the selection rule beside every result.
#
# **What if nobody recorded the environments?** [The second part](impossibility.py) follows
# {cite:t}`lin2022`, "the ZIN paper". The task is then impossible in general, and becomes possible
# again with side information such as a time or a place.
#
# ## Exercises
#
# ```{exercise}
# :label: ex-spurious-correlations-1
# Let the background match 90% of the time in *both* training environments. Can V-REx still find the
# shape?
# ```

# %% tags=["solution"]
same = photographs(0.9, 0.9)
without, penalised = VREx(beta=[0, 1000]).fit(same, steps=steps).error(test)[0]
report.say(
    f"Its test error is {penalised:.2f}, against {without:.2f} without the penalty and "
    f"{shape_error:.2f} for the shape alone. The two risks of any model now differ only by sampling "
    "noise, so whatever the penalty does is an accident of the sample. Comparing the training "
    "environments can expose a spurious feature only if it *changes* between them."
)

# %% [markdown]
# ```{exercise}
# :label: ex-spurious-correlations-2
# Show that ERM's error is a straight line in the probability $p$ that the background matches. At
# which $p$ does it fall behind the classifier that uses the shape alone?
# ```

# %% tags=["solution"]
never, always = (erm.error(photographs(p)).item() for p in (0.0, 1.0))
answer = f"In this run the line does not fall through {shape_error:.3f}."
if always < shape_error < never:
    crossing = (never - shape_error) / (never - always)
    answer = f"This exceeds {shape_error:.3f} when $p < {crossing:.2f}$."
    if crossing > 0.5:
        answer += (
            " So the shortcut need not reverse to do harm. It only has to weaken."
        )
report.say(
    "A row's background either matches or does not, so the error is "
    f"$p \\cdot {always:.3f} + (1 - p) \\cdot {never:.3f}$. {answer}"
)
