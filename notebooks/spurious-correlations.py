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
# This book is about one way out. If data come from several places, a learner can look for what stays
# *the same* in all of them. This chapter shows the failure, the idea and the main methods on a
# problem small enough to draw.

# %% tags=["parameters"]
# fmt: off
samples: int = 2000  # Rows in each environment {min: 200, max: 200000, paper: 10000}
steps: int = 1500  # Training steps {min: 100, max: 100000, paper: 5000}
seed: int = 0  # Seed of the data {min: 0, max: 1000000}
# fmt: on

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from scipy.stats import norm

from invlab import report
from invlab.engine import Dataset
from invlab.methods import ERM, IBIRM, IGA, ANDMask, IRMv1, VREx

report.setup()
budget = f"{samples:,} rows per environment, {steps:,} steps"

# %% [markdown]
# Reduce each photograph to two numbers. The *shape* of the animal is a noisy sign of the label $y$
# (1 for a cow). The *background* is easy to see, and matches the animal with a probability that
# depends on where the photograph was taken. Each such place is an **environment**. We train in two,
# where the background matches 99% and 80% of the time, and test in a third, where it matches 10% of
# the time.

# %%
torch.manual_seed(seed)


def photographs(*match_probabilities):
    env = torch.arange(len(match_probabilities)).repeat_interleave(samples)
    animal = torch.randn(len(env)).sign()  # +1 for a cow, -1 for a camel
    matches = torch.rand(len(env)) < torch.tensor(match_probabilities)[env]
    shape = animal + 0.8 * torch.randn(len(env))
    background = torch.where(matches, animal, -animal) + 0.3 * torch.randn(len(env))
    return Dataset(
        torch.stack([shape, background], 1), (animal > 0).float(), "binary", env
    )


train, validation, test = (
    photographs(0.99, 0.8),
    photographs(0.99, 0.8),
    photographs(0.1),
)
erm = ERM().fit(train, steps=steps)
invariant = VREx(beta=1000).fit(train, steps=steps)

# %% tags=["hide-input"]
fig, axes = plt.subplots(1, 3, figsize=(7.6, 3.1), sharex=True, sharey=True)
panels = [("Training: matches 99%", train, 0), ("Training: matches 80%", train, 1)]
heights = np.array([-2.2, 2.2])
for ax, (title, data, e) in zip(
    axes, [*panels, ("Test: matches 10%", test, 0)], strict=True
):
    x, y = data.x[data.env == e][:500], data.y[data.env == e][:500]
    for value, name, marker, ink in (
        (1, "cow", "o", "#0072B2"),
        (0, "camel", "^", "#E69F00"),
    ):
        ax.scatter(
            *x[y == value].T,
            s=9,
            marker=marker,
            color=ink,
            alpha=0.6,
            lw=0,
            label=name,
        )
    for fit, name, key, dash in (
        (erm, "ordinary training (ERM)", "erm", "--"),
        (invariant, "invariant training (V-REx)", "v-rex", "-"),
    ):
        w = fit.weights[:, 0].numpy()
        ax.plot(
            -(w[1] * heights + w[2]) / w[0],
            heights,
            dash,
            color=report.color(key),
            label=name,
        )
    ax.set(title=title, xlabel="shape (invariant)", xlim=(-3.3, 3.3), ylim=heights)
axes[0].set_ylabel("background (spurious)")
fig.legend(
    *axes[0].get_legend_handles_labels(),
    loc="outside lower center",
    ncols=4,
    markerscale=2,
)
floor = norm.cdf(-1 / 0.8)
tilt = [(fit.weights[1, 0] / fit.weights[0, 0]).item() for fit in (erm, invariant)]
report.figure(
    fig,
    f"Ordinary training gives the background {tilt[0]:.2f} times the weight of the shape, and gets "
    f"{erm.error(test).item():.0%} of the test photographs wrong. A learner that compares the two "
    f"training environments gives it {tilt[1]:.2f} times, and gets "
    f"{invariant.error(test).item():.0%} wrong. A vertical boundary, which reads the shape alone, "
    f"would get {floor:.0%} wrong.",
    alt="Cows and camels by shape and background in three environments, with the decision "
    "boundaries of ordinary and invariant training.",
    budget=budget,
)

# %% [markdown]
# ## Invariant and spurious features
#
# Split the features into $x = (x_\text{inv}, x_\text{spu})$. The **invariant** features are those for
# which $P(Y \mid X_\text{inv})$ is the same in every environment, including the ones we have not
# seen. The rest are **spurious**: they may predict the label, but how they do so changes. In the
# picture we know which is which. The learner sees only two columns.
#
# A model with weights $w$ gives each row a score $f$, here $f = w \cdot x + b$, and predicts a cow
# when $f > 0$. Its **risk** in environment $e$ is its mean loss there,
#
# $$R_e(w) = \frac1n \sum_{i \in e} \ell(f_i, y_i),$$
#
# with the logistic loss $\ell$ for classification and the squared error for regression. We write
# $g_e = \nabla R_e$ for its gradient, and $\bar R$ and $\bar g$ for their means over the
# $n_\text{env}$ training environments.
#
# **Empirical risk minimisation** (ERM) is ordinary training: minimise $\bar R$. It uses the
# background because the background lowers $\bar R$. More data of the same kind would only make it
# surer.
#
# ## The idea: distrust what changes
#
# The two training environments hold a clue. A model that leans on the background does much better
# where the background matches 99% of the time than where it matches 80%. A model that uses only the
# shape does equally well in both. So add a penalty for doing unequally well, such as the variance of
# the risks {cite:p}`krueger2021`. In plain torch:

# %%
w = torch.zeros(3, requires_grad=True)
optimizer = torch.optim.Adam([w], lr=0.01)
for _ in range(steps):
    scores = train.x @ w[:2] + w[2]
    losses = torch.nn.functional.binary_cross_entropy_with_logits(
        scores, train.y, reduction="none"
    )
    risks = losses.view(2, samples).mean(1)
    optimizer.zero_grad()
    (risks.mean() + 1000 * risks.var(correction=0)).backward()
    optimizer.step()

# %% tags=["remove-input"]
report.say(
    f"This loop puts a weight of {w[0].item():.2f} on the shape and {w[1].item():.2f} on the "
    f"background. ERM's weights were {erm.weights[0, 0]:.2f} and {erm.weights[1, 0]:.2f}."
)

# %% [markdown]
# ## The methods
#
# Most methods in this book have that form. They differ in *what* they ask to be the same.
#
# | Method | Asks that | By |
# |---|---|---|
# | V-REx {cite:p}`krueger2021` | the risks are equal | adding $\beta \operatorname{Var}_e R_e$ |
# | IRMv1 {cite:p}`arjovsky2019` | no environment would gain from rescaling or shifting the score | adding, with weight $\lambda$, the squared slopes of $R_e$ in a dummy scale and shift |
# | IB-IRM {cite:p}`ahuja2021` | the same, with a score that varies little | adding $\gamma \operatorname{Var} f$ to IRMv1 |
# | IGA {cite:p}`koyama2020` | the gradients are equal | adding $\lambda \sum_e \lVert g_e - \bar g\rVert^2$ |
# | AND-mask {cite:p}`parascandolo2020` | the gradients have the same sign | moving a weight only when $\lvert \operatorname{mean}_e \operatorname{sign} g_e \rvert \ge \tau$ |
#
# IRM stands for invariant risk minimisation, IB for information bottleneck, IGA for
# inter-environmental gradient alignment and REx for risk extrapolation. The
# [reference](../book/methods.md) has their equations.
#
# In the library, a list of values trains one model for each, all at once. Here each method goes from
# a weak setting to a strong one.

# %%
strength = np.logspace(-2, 3, 11)
near_one = strength / (1 + strength)  # IRMv1 weighs risk and penalty as 1 - λ and λ
methods = [
    VREx(beta=strength),
    IRMv1(lam=near_one),
    IBIRM(lam=near_one, gamma=0.1 * (1 - near_one)),
    IGA(lam=strength),
    ANDMask(tau=np.linspace(0, 1, 11)),
]
fits = {method.name: method.fit(train, steps=steps) for method in methods}

# %% tags=["hide-input"]
fig, axes = plt.subplots(1, 2, figsize=(7.4, 3.2), sharex=True)
for ax, data, title in zip(
    axes, (validation, test), ("Training environments", "Test"), strict=True
):
    for name, fit in fits.items():
        ax.plot(
            strength,
            fit.error(data)[0],
            ".-",
            color=report.color(name),
            label=report.label(name),
        )
    ax.axhline(floor, color="black", lw=1, ls=":", label="shape alone")
    ax.set(
        xscale="log", title=title, xlabel="penalty strength (AND-mask: τ from 0 to 1)"
    )
axes[0].set_ylabel("error on fresh rows")
fig.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
before, after = (fits["v-rex"].error(data)[0] for data in (validation, test))
report.figure(
    fig,
    "The background does help in the training environments, so giving it up has a price there. "
    f"From the weakest penalty to the strongest, V-REx's error goes from {before[0]:.2f} to "
    f"{before[-1]:.2f} on the left, and from {after[0]:.2f} to {after[-1]:.2f} on the right.",
    alt="Validation and test error of five methods against the strength of their penalty.",
    budget=budget,
)

# %% tags=["hide-input"]
errors = {
    name: (fit.error(validation)[0], fit.error(test)[0]) for name, fit in fits.items()
}
chosen = pd.DataFrame(
    [
        (report.label(name), t[v.argmin()].item(), t.min().item())
        for name, (v, t) in errors.items()
    ],
    columns=["Method", "Chosen on validation error", "Chosen on test error"],
)
report.table(
    chosen,
    f"Test error after choosing each method's strength. The shape alone gives {floor:.3f}. The last "
    "column uses the test set, so it shows what a method could do, not what a user would get."
    + " An error below the shape's is luck: in the sample, or in reading the background backwards."
    * bool(chosen["Chosen on test error"].min() < floor),
    budget=budget,
)

# %% [markdown]
# ## Three questions
#
# The last figure and table raise the questions that the rest of the book takes up.
#
# **Which method works when?** This problem does not suit AND-mask. The background helps in both training
# environments, so the mask lets it through until one of them has had enough. A strong IRMv1 penalty
# can fail in another way: a score of zero everywhere is perfectly invariant, and has error one half.
# On other problems the ranking reverses. *Unit tests* are small problems built to expose such
# differences, and [the first part](cows-and-camels.py) follows {cite:t}`debartolomeis2022`, "the
# unit-tests paper", through them.
#
# **How do we choose the strength?** A *validation set* is fresh data from the training environments,
# where the shortcut still works. Choosing on it favours weak penalties. Choosing on test data is not
# open to a user. We therefore name the selection rule beside every result.
#
# **What if nobody recorded the environments?** [The second part](impossibility.py) follows
# {cite:t}`lin2022`, "the ZIN paper": the task is then impossible in general, and becomes possible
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
alike = VREx(beta=[0, 1000]).fit(same, steps=steps).error(test)[0]
report.say(
    f"Its test error is {alike[1]:.2f}, against ERM's {alike[0]:.2f} and {floor:.2f} for the shape "
    "alone. The risks of any model now differ only by sampling noise, so the penalty has nothing real "
    "to act on. A feature can be recognised as spurious only if it *changes* during training."
)

# %% [markdown]
# ```{exercise}
# :label: ex-spurious-correlations-2
# Show that ERM's error is a straight line in the probability $p$ that the background matches. At
# which $p$ does it fall behind the classifier that uses the shape alone?
# ```

# %% tags=["solution"]
never, always = (erm.error(photographs(p)).item() for p in (0.0, 1.0))
report.say(
    "A row's background either matches or does not, so the error is "
    f"$p \\cdot {always:.3f} + (1 - p) \\cdot {never:.3f}$. This exceeds {floor:.3f} when "
    f"$p < {(never - floor) / (never - always):.2f}$. Any threshold above 1/2 means that the shortcut "
    "does not have to reverse to do harm; it only has to weaken."
)
