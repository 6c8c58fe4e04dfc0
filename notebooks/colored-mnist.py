# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Colored MNIST and its twin (Example 1 on images)
#
# Colored MNIST {cite:p}`arjovsky2019` is the field's standard test. A network must classify
# handwritten digits, and their colour is a shortcut that works in training and fails afterwards.
# Some methods pass this test without being told the environments. Yet
# [the previous chapter](impossibility.py) proved that no method can find the invariant features from
# pooled data alone. How can both be true?
#
# Because passing one test may be a lucky guess. This chapter builds a *twin* of Colored MNIST, with
# the very same training images and labels, in which the opposite guess is right. Every model here is
# trained by an ordinary PyTorch loop over `invlab.functional`, so the chapter is also a tutorial for
# using these methods on a model of your own.

# %% tags=["parameters"]
# fmt: off
seeds: int = 1  # Repeats of every experiment, each with its own data and start {min: 1, max: 100, paper: 10}
first_seed: int = 0  # The first of their seeds {min: 0}
images: str = "included"  # MNIST's 10,000 test images, or all of it after `invlab data mnist` {choices: [included, full]}
z_noise: float = 0.3  # Standard deviation of the noise on ZIN's auxiliary variable {min: 0, max: 100}
width: int = 32  # Units in each of the two hidden layers; the IRM authors have 390 {min: 4, max: 1000}
steps: int = 140  # Training steps; the IRM authors take 501 {min: 20, max: 5000}
lr: float = 0.005  # Adam's learning rate; the IRM authors have 0.00049 {min: 0.00001, max: 0.1}
published_seeds: int = 0  # Seeds on which the library also runs the IRM authors' network and settings {min: 0, max: 100, paper: 1}
# fmt: on

# %% [markdown]
# The library supplies the images, the penalties, and its own IRM to check ours against.

# %%
from dataclasses import replace
from itertools import pairwise, product

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
import torch
from scipy.stats import norm
from torch import nn

import invlab.functional as IF
from invlab import report, sweep
from invlab.engine import Glorot
from invlab.methods import IRM
from invlab.methods.zin import find_shifts
from invlab.problems.colored_mnist import ColoredMNIST
from invlab.report import diagrams, plots
from invlab.report.evidence import Estimate, judge

torch.set_flush_denormal(True)  # Tiny weights count as zero, which is much faster.
report.setup()

# %% [markdown]
# We draw both worlds once, and look at some of their images.

# %%
original = ColoredMNIST(images=images, z_noise=z_noise)
worlds = {"Colored MNIST": original, "twin": replace(original, twin=True)}
repeats = range(first_seed, first_seed + seeds)
first = {name: world.sample(first_seed) for name, world in worlds.items()}
n = len(first["twin"].train.y)

# %% tags=["hide-input"]
budget = (
    f"{seeds} seed{'s' * (seeds > 1)}, {n:,} training images, "
    f"{width} units a layer, {steps} steps"
)
inks = torch.tensor([[0.34, 0.71, 0.91], [0.9, 0.62, 0.0]])
shown = {
    "Training, in both worlds": first["twin"].train,
    "Test, in Colored MNIST": first["Colored MNIST"].test,
    "Test, in the twin": first["twin"].test,
}
fig, axes = plt.subplots(3, 1, figsize=(6, 3.9))
for ax, (title, data) in zip(axes, shown.items(), strict=True):
    grid = torch.stack([data.x[data.y == y][:14] for y in (1, 0)])
    ax.imshow(torch.einsum("rnchw,ck->rhnwk", grid, inks).reshape(28, -1, 3))
    ax.set(title=title, xticks=[], yticks=[6.5, 20.5], yticklabels=["y = 1", "y = 0"])
report.figure(
    fig,
    "In training, label 1 tends to be orange and below 5. At test time Colored MNIST reverses the "
    "colours, and its twin reverses the digits.",
    alt="Three strips of small orange and blue handwritten digits, each with a row for label 1 and "
    "a row for label 0.",
)

# %% [markdown]
# ## Example 1: two worlds with the same images
#
# Each image is made in three steps. Take a handwritten digit, and let its *shape* be 1 if the digit
# is below 5, and 0 otherwise. Copy the shape to the label $y$, but sometimes flip it. Then copy the
# label to the *colour*, again with some flips, and draw the digit in one of two channels accordingly.
#
# So there are two clues to the label. The two worlds differ in which clue's reliability depends on
# the environment. The twin comes from the ZIN authors' code {cite:p}`lin2022neurips`, which calls it
# MCOLOR.
#
# | Chance of a flip | $e = 0$ | $e = 1$ | Pooled | Test |
# |---|---|---|---|---|
# | **Colored MNIST**: shape to label | 0.25 | 0.25 | 0.25 | 0.25 |
# | label to colour | 0.2 | 0.1 | 0.15 | 0.9 |
# | **Twin**: shape to label | 0.2 | 0.3 | 0.25 | 0.9 |
# | label to colour | 0.15 | 0.15 | 0.15 | 0.15 |
#
# A fair coin and its noisy copy have the same joint law whichever is drawn first. About half of the
# digits are below 5, so we may read the twin's chain backwards: its colour causes the label, and the
# label causes the shape. That is the ZIN paper's Example 1, with other numbers.

# %% tags=["hide-input"]
fig, axes = plt.subplots(2, 1, figsize=(4.6, 3.9))
chains = [
    ("shape", "colour", "0.25", "0.2 or 0.1"),
    ("colour", "shape", "0.15", "0.2 or 0.3"),
]
for ax, name, (cause, effect, fixed, moving) in zip(
    axes, worlds, chains, strict=True
):
    diagrams.causal(
        {
            cause: (0, 0),
            "$y$": (1, 0),
            effect: (2.3, 0),
            "$e$": (2.3, 1),
            "$z$": (1.3, 1),
        },
        [(cause, "$y$", fixed), ("$e$", "$z$")],
        changing=[("$y$", effect, moving), ("$e$", effect)],
        hidden=["$e$"],
        ax=ax,
    )
    ax.text(-0.3, 1, name[0].upper() + name[1:], weight="bold", va="center")
report.figure(
    fig,
    "The two worlds have opposite causes. Numbers are chances of a flip, and dashed arrows change "
    "with the environment e. IRM is told e; ZIN sees only its noisy copy z.",
    alt="Two causal diagrams. In Colored MNIST shape causes the label, which causes colour. In the "
    "twin colour causes the label, which causes shape. The environment acts on the last of them.",
)

# %% [markdown]
# The *Pooled* column is the same in both worlds. `ColoredMNIST` makes use of that: it draws the flips
# first, and each image's environment last, by Bayes' rule. So for one seed the two training sets are
# identical, pixel for pixel, and differ only in who is said to come from where. An image's colour is
# the channel that is not blank, which lets us check the table.


# %%
def colour(data):
    return data.x[:, 1].flatten(1).any(1).float()


def colour_flips(data, env):
    flipped = colour(data) != data.y
    return [flipped[env == e].float().mean().item() for e in (0, 1)]


one, other = (splits.train for splits in first.values())
assert torch.equal(one.x, other.x)
assert torch.equal(one.y, other.y)
rates = [colour_flips(data, data.env) for data in (one, other)]

# %% tags=["remove-input"]
report.say(
    f"Among the {n:,} training images, the colour is flipped in {rates[0][0]:.1%} and "
    f"{rates[0][1]:.1%} of Colored MNIST's two environments, and in {rates[1][0]:.1%} and "
    f"{rates[1][1]:.1%} of the twin's."
)

# %% [markdown]
# A method that ignores the environments therefore learns one model for both worlds. How good can one
# model be? For a given handwritten digit, it must give an answer for each of the two colours. There
# are only four ways to do that, and the table of flips gives their test accuracies.
#
# | Answer | Colored MNIST | Twin | Sum |
# |---|---|---|---|
# | The shape | 75% | 10% | 85 |
# | The colour | 10% | 85% | 95 |
# | The opposite of the shape | 25% | 90% | 115 |
# | The opposite of the colour | 90% | 15% | 105 |
#
# The flips do not depend on the handwriting, so any model's pair of accuracies is an average of these
# four rows. The two accuracies add up to at most 115, and so **one of them is at most 57.5%**. A method that can
# tell the worlds apart can get 75% in one and 85% in the other.
#
# ## An ordinary training loop
#
# The model is a ReLU network with two hidden layers, which starts as the IRM authors' does: with
# Glorot's uniform weights and zero biases. Any other `torch.nn.Module` could take its place.


# %%
def network(seed, *widths):
    generator, layers = torch.Generator().manual_seed(seed), [nn.Flatten()]
    for inputs, outputs in pairwise(widths):
        layer = nn.Linear(inputs, outputs)
        nn.init.xavier_uniform_(layer.weight, generator=generator)
        nn.init.zeros_(layer.bias)
        layers += [layer, nn.ReLU()]
    return nn.Sequential(*layers[:-1])


@torch.no_grad()
def accuracy(model, data):
    return 100 * ((model(data.x)[:, 0] > 0) == data.y).float().mean().item()


# %% [markdown]
# Every method descends the mean $\bar R$ of the environments' risks, an L2 term, and a penalty $P$
# of its own:
#
# $$
# \text{loss} = \frac{\bar R + c\,\lVert w\rVert^2 + \lambda P}{\lambda}.
# $$
#
# A network that outputs zero has no penalty, so a large $\lambda$ from the first step would keep it
# from learning anything. Hence a *warm-up* with $\lambda = 1$, in which the network learns both clues.
# Then $\lambda$ jumps to 91,257. Dividing by it keeps the gradient from jumping as far.

# %%
L2, LAM, warmup = 0.0011, 91_257, round(steps * 190 / 501)


def train(data, seed, penalty=None, steps=steps):
    model = network(seed, 2 * 14 * 14, width, width, 1).to(data.x.dtype)
    optimizer = torch.optim.Adam(model.parameters(), lr=lr)
    for step in range(steps):
        scores = model(data.x)
        loss = IF.risks(scores, data.y, data.environment, "binary").mean()
        loss = loss + L2 * sum(w.square().sum() for w in model.parameters())
        if penalty:
            lam = 1 if step < warmup else LAM
            loss = (loss + lam * penalty(scores)) / lam
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return model


# %% [markdown]
# ### IRM: with the environments
#
# Multiply all the scores $f$ by a number $t$, and ask whether environment $e$ would like $t$ to be
# larger or smaller than 1. By the chain rule, the slope of its risk is
#
# $$
# D_e = \frac{dR_e}{dt}\Big|_{t=1} = \operatorname*{mean}_{i \in e}\; \big(\sigma(f_i) - y_i\big)\,f_i .
# $$
#
# A model that relies on the colour is too confident where the colour is often flipped ($D_e > 0$), and
# too timid where it seldom is ($D_e < 0$). No single scale suits both. IRM's penalty is the mean of
# $D_e^2$, which asks for a model that suits every environment at once.


# %%
def irm(data, seed):
    return train(data, seed, lambda f: IF.irm_penalty(f, data.y, data.env, "binary"))


# %% [markdown]
# The library's `IRM` computes the same thing in another way, for many models at once. We compare the
# two on a few rows, in double precision, so that rounding hides no difference.

# %%
few = replace(original, samples=50).sample(first_seed).train
few = replace(few, x=few.x.double())
method = IRM(convention="irm", lr=lr, decay=2 * L2, lam=LAM, warmup=warmup / steps)
fit = method.fit(few, steps=steps, model=Glorot((width, width)), seed=first_seed)
ours = nn.utils.parameters_to_vector(irm(few, first_seed).parameters())
difference = (ours - fit.weights[:, 0]).abs().max().item()

# %% tags=["remove-input"]
report.claim(
    "beyond/colored-mnist/same-loop",
    statement="The loop on this page and the library's IRM train the same network.",
    printed="The same weights",
    measured=f"After {steps} steps, no weight differs by more than {difference:.0e}",
    criterion="No weight differs by more than 0.00001",
    holds=difference <= 1e-5,
)

# %% [markdown]
# ### EIIL: without them
#
# EIIL {cite:p}`creager2021` invents environments. It trains an ERM model, and splits the rows so that
# IRM's penalty on that model is as large as possible. A row's term $(\sigma(f_i) - y_i) f_i$ is
# positive exactly when the model gets it wrong, so the best split puts the mistakes in one environment
# and the other rows in the second. IRM then trains a new model on those two. The book calls this
# *EIIL (two-stage)*, since a later chapter meets another version.


# %%
def eiil(data, seed, erm):
    env = IF.eiil_environments(erm(data.x).detach(), data.y, "binary")
    return irm(replace(data, env=env), seed)


# %% [markdown]
# ### ZIN: with a noisy hint
#
# ZIN {cite:p}`lin2022` is not told the environment either, but it sees an *auxiliary variable* $z$. Here $z$
# is the environment's number plus normal noise, like an unreliable time stamp. A second network turns
# $z$ into each row's share $\rho_k(z)$ in two soft environments. The ZIN authors' code penalises
#
# $$
# P = \sum_{k=1}^{2} \Big(\frac1n \sum_{i=1}^n \rho_k(z_i)\,\big(\sigma(f_i) - y_i\big)\,f_i\Big)^2 ,
# $$
#
# and during the warm-up $\rho$ *ascends* $P$, to find the split on which the model looks worst. So
# $\rho$ is an adversary with an optimiser of its own, and all that it needs from the model is each row's
# slope. The step under `if centred` is our addition, which [a later section](#why-zin-needs-centring) explains.
# With that step we call the method *ZIN (centred)*, and without it *ZIN (authors' code)*. The results below are for the
# centred one, unless they say otherwise.

# %%
pace = 190 / warmup  # A shorter warm-up needs longer steps.


def adversary(z, start, rate=0.02, centred=True):
    z, rho = (z - z.mean()) / z.std(correction=0), network(start, 1, 16, 1)
    optimizer = torch.optim.Adam(rho.parameters(), lr=rate * pace, maximize=True)

    def split(slopes, learn=True):
        share = rho(z).sigmoid()
        shares = torch.cat([share, 1 - share], dim=1)
        if centred:
            slopes = slopes - slopes.mean()
        if learn:
            optimizer.zero_grad()
            IF.partition_penalty(slopes, shares.T).backward()
            optimizer.step()
        return shares.detach()

    return split


# %% [markdown]
# The model descends the same $P$. With the true split, $P$ is half of IRM's penalty, so we double it.


# %%
def zin(data, seed, split):
    log = []  # Each step's slopes, to look at later.

    def penalty(scores):
        f = scores.detach()[:, 0]
        log.append((f.sigmoid() - data.y) * f)
        shares = split(log[-1], learn=len(log) <= warmup)
        return 2 * IF.zin_penalty(scores, data.y, shares, "binary")

    return train(data.pooled(), seed, penalty), log[:warmup]


# %% [markdown]
# ## Five methods in two worlds
#
# The fifth method is the *grey oracle*: ERM on images whose colour was removed by someone who believes
# that the shape is the cause. That belief is right in one world only. Like ERM and EIIL, it sees the
# same rows in both, so we train these three once and test them twice. ERM and the oracle have no
# penalty to wait for, and stop when the warm-up ends.


# %%
def grey(data):
    x = torch.zeros_like(data.x)
    x[:, 0] = data.x.sum(1)
    return replace(data, x=x, env=None)


rows, kept, logs = [], {}, {}
for seed in repeats:
    pooled = original.sample(seed).train.pooled()
    models = {"erm": train(pooled, seed, steps=warmup)}
    models["eiil"] = eiil(pooled, seed, models["erm"])
    models["oracle"] = train(grey(pooled), seed, steps=warmup)
    for name, world in worlds.items():
        splits = world.sample(seed)
        models["irm"] = irm(splits.train, seed)
        split = adversary(splits.train.z, seed)
        models["zin-gradient"], logs[name, seed] = zin(splits.train, seed, split)
        for method, model in models.items():
            test = grey(splits.test) if method == "oracle" else splits.test
            rows.append((name, method, seed, accuracy(model, test)))
    kept = kept or models  # The first seed's, for later sections.
runs = pd.DataFrame(rows, columns=["world", "method", "seed", "accuracy"])

# %% [markdown]
# We lay the accuracies out with a row for each seed and a column for each method: `here` for Colored MNIST, and
# `twin` for its twin.

# %%
by_seed = runs.pivot(index="seed", columns=["world", "method"], values="accuracy")
here, twin = (by_seed[name] for name in worlds)

# %% tags=["hide-input"]
printed = report.printed("colored-mnist").set_index("method")["accuracy"]
names = {method: report.label(method) for method in models}
names |= {"oracle": "Grey oracle", "zin-gradient": "ZIN (centred)"}
points = pd.concat({"x": here.stack(), "y": twin.stack()}, axis=1).reset_index()
fig, ax = plt.subplots(figsize=(5.2, 4.8))
ax.fill([0, 100, 100, 15, 0], [0, 0, 15, 100, 100], color="#eeeeee", zorder=0)
ax.text(3, 40, "within reach of\none model for\nboth worlds", color="#555555")
ax.plot(75, 85, "*", color="#555555", markersize=11)
ax.text(75, 89, "the causes", ha="center", color="#555555")
palette = {names[method]: report.color(method) for method in names}
points["method"] = points["method"].map(names)
look = {"hue": "method", "style": "method", "palette": palette, "s": 60, "alpha": 0.8}
sns.scatterplot(points, x="x", y="y", ax=ax, **look)
ax.get_legend().remove()
fig.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=3)
ax.set(xlim=(0, 100), ylim=(0, 100))
ax.set(
    xlabel="test accuracy on Colored MNIST (%)",
    ylabel="test accuracy on the twin (%)",
)
report.figure(
    fig,
    "Up to sampling noise, a method without environments is confined to the grey region, and so fails in at least one "
    "world. Each mark is one seed; the star is the best that invariant models can do.",
    alt="A scatter plot of test accuracy on the twin against test accuracy on Colored MNIST, for "
    "five methods. A grey region covers the pairs that add up to at most 115.",
    budget=budget,
    headline=True,
)
means = pd.DataFrame(
    {"Published": printed, "Colored MNIST": here.mean(), "Twin": twin.mean()}
)
report.table(
    means.loc[list(names)].rename(index=names),
    "Mean test accuracy (%). The published numbers are for Colored MNIST with 50,000 training "
    "images, from Arjovsky et al. (2019) and, for EIIL, Creager et al. (2021).",
    budget=budget,
    digits=1,
    headline=True,
)
report.download(runs, "accuracy", "Every seed's test accuracy in both worlds.")

# %% tags=["remove-input"]
report.say(
    f"ERM scores {here['erm'].mean():.0f}% on Colored MNIST and {twin['erm'].mean():.0f}% on the "
    "twin. A model that follows the colour, the more reliable clue in training, would score 10% and "
    "85%. EIIL bets that whatever ERM relies on is the shortcut, and turns away from it. The bet "
    f"earns {here['eiil'].mean():.0f}% on Colored MNIST and {twin['eiil'].mean():.0f}% on the twin, "
    "where the colour is the cause. Nothing in its data could have told it which world it was in."
)
trained = width >= 32 and steps >= 140  # Smaller fits may learn neither clue.
shortfalls = [here["erm"], 100 - twin["erm"], 100 - here["eiil"], twin["eiil"]]
report.claim(
    "beyond/colored-mnist/pooled",
    statement="ERM fails on Colored MNIST and passes its twin, and EIIL does the opposite.",
    printed="Each is worse than guessing in one world, and better in the other",
    measured=f"ERM {here['erm'].mean():.1f}% and {twin['erm'].mean():.1f}%; "
    f"EIIL {here['eiil'].mean():.1f}% and {twin['eiil'].mean():.1f}%",
    criterion="All four mean accuracies lie on the stated side of 50%",
    **vars(judge(map(Estimate.of, shortfalls), high=50).given(trained)),
)
report.say(
    f"IRM knows the environments, and scores {here['irm'].mean():.0f}% and "
    f"{twin['irm'].mean():.0f}%. ZIN sees only $z$, with noise of standard deviation {z_noise:g}, "
    f"and scores {here['zin-gradient'].mean():.0f}% and {twin['zin-gradient'].mean():.0f}%. The "
    f"published IRM is {printed['irm'] - printed['erm']:.0f} points above ERM, and we ask for half "
    "of that gain over whichever method fails."
)
gains = [
    Estimate.of(world[method] - world[loser])
    for method in ("irm", "zin-gradient")
    for world, loser in ((here, "erm"), (twin, "eiil"))
]
report.claim(
    "beyond/colored-mnist/side-information",
    statement="With the environments, or a noisy copy of them, one method helps in both worlds.",
    printed="IRM and ZIN beat ERM on Colored MNIST, and EIIL on the twin",
    measured="IRM by {:.1f} and {:.1f} points; ZIN by {:.1f} and {:.1f}".format(
        *(gain.value for gain in gains)
    ),
    criterion="All four mean gains are at least 25 points",
    **vars(judge(gains, low=25).given(trained and z_noise <= 0.3)),
)

# %% [markdown]
# ## Why ZIN needs centring
#
# Give ZIN the easiest possible hint, the environment itself with no noise. It should then do as well
# as IRM. Trained as in its authors' code, it sometimes does and sometimes ends near ERM. To see why,
# write the two slopes as $D_0 = m + d$ and $D_1 = m - d$. Their mean $m$ says whether the scores are too
# large or too small overall. Only the difference $d$ is evidence of a shortcut.
#
# In the same way, let $\rho$ give the rows of the two environments the shares $\frac12 + u + v$ and
# $\frac12 + u - v$. So $u$ moves all the rows together, and $v$ tells the environments apart. Shares lie
# between 0 and 1, which means that $|u| + |v| \le \frac12$. The two terms of the penalty become
#
# $$
# \begin{aligned}
# P &= \big(\tfrac{m}{2} + um + vd\big)^2 \\
# &\quad + \big(\tfrac{m}{2} - um - vd\big)^2 \\
# &= \tfrac12 m^2 + 2\,(um + vd)^2 .
# \end{aligned}
# $$
#
# The evidence $d$ reaches the model only through $v$. If $v$ stays near zero, the penalty asks for
# nothing but the right overall scale, which the colour can meet as well as the shape. That can happen
# in two ways.
#
# **A slow $\rho$ may not get there.** The ZIN authors' code moves $\rho$ at a learning rate of 0.001, for
# thousands of steps. IRM's warm-up has 190, and `pace` makes ours worth as many. When $\rho$ is frozen, $v$ is still short of $\frac12$, and the
# evidence counts only as $v^2$. Whether that is enough depends on the luck of $\rho$'s random start.
#
# **A fast $\rho$ may run the wrong way.** It can raise $P$ through $u$ as well as through $v$, and when
# $|m| > |d|$, **putting every row in one environment is the maximum**. That is how training begins: a
# young network has yet to find its scale, so it is too timid everywhere, or overshoots everywhere. The L2
# term also pulls $m$ down, by keeping the scores small. A fast $\rho$ follows $m$ until its sigmoid saturates, and then has no
# gradient left with which to return.
#
# The cure is to subtract the mean slope before $\rho$ sees the slopes. For $\rho$, then, $m = 0$ and
# $P = 2(vd)^2$: it can gain only by telling the environments apart, and so it is safe to make it fast.
# This is in the spirit of [ZIN's objective (2)](identifiability.py#the-objective), which counts only what
# a classifier for each environment gains over the best *shared* one.
#
# To see the luck at work, we need many starts of $\rho$. That is cheap, because with $z = e$ it sees only
# two kinds of row. We replay the two slopes of the warm-up above to eight starts of each version, and
# follow the *separation* $2|v|$.

# %%
versions = {
    "slow": {"rate": 0.001, "centred": False},
    "fast": {"rate": 0.02, "centred": False},
    "fast and centred": {"rate": 0.02, "centred": True},
}
rows = []
for seed in repeats:
    env = original.sample(seed).train.env
    log = torch.stack(logs["Colored MNIST", seed])
    slopes = torch.column_stack([log[:, env == e].mean(1) for e in (0, 1)])
    for version, start in product(versions, range(8 * seed, 8 * seed + 8)):
        split = adversary(torch.tensor([[0.0], [1.0]]), start, **versions[version])
        for step, pair in enumerate(slopes):
            separation = split(pair)[:, 0].diff().abs().item()
            rows.append((version, seed, start, step, *pair.tolist(), separation))
columns = ["ρ", "seed", "start", "step", "$D_0$", "$D_1$", "separation"]
paths = pd.DataFrame(rows, columns=columns)

# %% tags=["hide-input"]
fig, axes = plt.subplots(2, 2, figsize=(6.2, 4.8), sharex=True)
own = paths[paths["seed"] == first_seed]
both = own.drop_duplicates("step").melt("step", ["$D_0$", "$D_1$"], "slope")
greys = ["#000000", "#888888"]
sns.lineplot(both, x="step", y="value", hue="slope", palette=greys, ax=axes[0, 0])
sns.move_legend(axes[0, 0], "upper right", title=None, ncols=2, columnspacing=0.8)
axes[0, 0].axhline(0, color="#bbbbbb", linewidth=0.8, zorder=0)
axes[0, 0].set(title="The two slopes", ylabel="slope")
each = {"units": "start", "estimator": None, "color": report.color("zin-gradient")}
for ax, version in zip(axes.flat[1:], versions, strict=True):
    sns.lineplot(own[own["ρ"] == version], x="step", y="separation", ax=ax, **each)
    ax.set(title=f"ρ is {version}", ylim=(-0.03, 1.03))
report.figure(
    fig,
    "Without centring, where ρ ends can depend on where it starts. This is the first seed's warm-up, "
    "with a line for each start. The separation is 1 if ρ has found the true environments, and 0 if "
    "it treats them alike.",
    alt="Four line charts over the steps of the warm-up: the slopes of the two environments' risks, "
    "and how far eight starts of a slow, a fast and a centred ρ separate the environments.",
    headline=True,
)

# %% [markdown]
# What does bad luck cost? For each version we take the start that ended with the least separation, and
# train ZIN with it.

# %%
ends, rows = paths[paths["step"] == warmup - 1], []
for (seed, version), starts in ends.groupby(["seed", "ρ"], sort=False):
    splits = replace(original, z_noise=0).sample(seed)
    start = int(starts.set_index("start")["separation"].idxmin())
    split = adversary(splits.train.z, start, **versions[version])
    model, _ = zin(splits.train, int(seed), split)
    rows.append((version, seed, start, accuracy(model, splits.test)))
trials = pd.DataFrame(rows, columns=["ρ", "seed", "start", "accuracy"])

# %% tags=["hide-input"]
separations = ends.groupby("ρ", sort=False)["separation"]
ended = {
    "Separation": separations.agg(lambda s: f"{s.min():.2f} to {s.max():.2f}"),
    "Accuracy from the worst start": trials.groupby("ρ", sort=False)[
        "accuracy"
    ].mean(),
}
report.table(
    pd.DataFrame(ended),
    "ZIN on Colored MNIST when z is the environment, by how ρ is trained: the range of the "
    "final separations, and the test accuracy (%) from each seed's least separated "
    f"start. IRM scores {here['irm'].mean():.1f}.",
    budget=budget,
    digits=1,
    headline=True,
)
report.download(trials, "starts", "Every seed's worst start and its accuracy.")

# %% tags=["remove-input"]
exact = trials.pivot(index="seed", columns="ρ", values="accuracy")
irm_works = gains[0].value >= 25  # It is no feat to equal a method that fails.
behind = [
    Estimate.of(here["irm"] - exact["fast and centred"]),
    Estimate.of(here["irm"] - here["zin-gradient"]),
    Estimate.of(twin["irm"] - twin["zin-gradient"]),
]
report.claim(
    "beyond/colored-mnist/centred-zin",
    statement="ZIN (centred) comes within 5 points of IRM.",
    printed="As good as IRM when z is the environment, and nearly so with a little noise",
    measured="ZIN less IRM: {:+.1f} points with z = e and the worst start; with noise, {:+.1f} on Colored MNIST and "
    "{:+.1f} on the twin".format(*(-gap.value for gap in behind)),
    criterion="In all three, ZIN's mean is at most 5 points below IRM's",
    **vars(judge(behind, high=5).given(trained and z_noise <= 0.3 and irm_works)),
)

# %% [markdown]
# In the library, this version is `GradientZIN(centred=True, partition_lr=0.02)`. A fit that ends with
# one environment, or with nearly constant scores, gives a `CollapseWarning` and sets
# [a flag](../book/zin-methods.md#when-a-fit-collapses). In a loop of your own, watch the shares: they
# should differ from row to row.
#
# ### ZIN (default) fails for another reason
#
# The library's own method, [ZIN (default)](../book/default-zin.md), is made for tables. It splits $z$ into
# environments, drops the *columns* whose link to $y$ changes, and runs ERM on the rest. But no pixel is
# the colour. Each is the ink at one place times whether the digit is in that channel, and even with one
# channel dropped, a blank image gives the colour away. Forgetting the colour means adding the two
# channels, which removes 196 directions from the 392 pixels, and ZIN (default) removes at most three.
#
# If that is the reason, the same search should succeed once shape and colour have a column each. We
# get such a table from the grey oracle's score and the colour.

# %%
data = replace(original, z_noise=0).sample(first_seed).train
shape = kept["oracle"](grey(data).x).detach()
tables = {
    "pixels": data.x.flatten(1),
    "clues": torch.column_stack([shape, colour(data)]),
}
pixels, clues = (
    find_shifts(x.numpy(), data.y.numpy(), "binary", data.z.numpy())
    for x in tables.values()
)

# %% tags=["remove-input"]
dropped = [
    name
    for name, stays in zip(("shape", "colour"), clues.kept, strict=True)
    if not stays
]
untouched = pixels.kept.all() and not len(pixels.removed)
report.say(
    f"On the pixels, it {'finds' if pixels.environments else 'does not find'} the environments. "
    f"It drops {(~pixels.kept).sum()} of the 392 columns and removes {len(pixels.removed)} "
    f"directions{', so its fit is ERM' * bool(untouched)}. On the two clues it drops "
    f"{'the ' + ' and the '.join(dropped) if dropped else 'nothing'}. For raw images, use "
    "ZIN (centred), whose penalty reaches the network's own features."
)

# %% [markdown]
# ## What fewer images cost
#
# The published numbers come from 50,000 training images, and the book includes 8,000. IRM's whole
# evidence against the colour is the gap between two flip rates, 0.2 and 0.1. With fewer rows that gap
# is measured less well. A network can also memorise more of them, and so even out the two slopes without
# giving up the colour. We repeat IRM and the grey oracle on a half, a quarter and an eighth of the images.

# %%
rows = []
for seed in repeats:
    for size in (n // 8, n // 4, n // 2):
        splits = replace(original, samples=size // 2).sample(seed)
        oracle = train(grey(splits.train), seed, steps=warmup)
        rows += [
            ("irm", seed, size, accuracy(irm(splits.train, seed), splits.test)),
            ("oracle", seed, size, accuracy(oracle, grey(splits.test))),
        ]
    rows += [(m, seed, n, here.loc[seed, m]) for m in ("irm", "oracle")]
sizes = pd.DataFrame(rows, columns=["method", "seed", "images", "accuracy"])

# %% tags=["hide-input"]
fig, ax = plt.subplots(figsize=(6, 3.2))
plots.curves(sizes, "images", "accuracy", ax=ax, marker="o")
for method in ("irm", "oracle"):
    ax.plot(50_000, printed[method], "*", color=report.color(method), markersize=11)
ticks = sorted({*sizes["images"], 50_000})
ax.set(
    xscale="log", xlabel="training images", ylabel="test accuracy (%)", ylim=(0, 80)
)
ax.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
ax.minorticks_off()
ax.legend(ax.get_legend_handles_labels()[0], [names["irm"], names["oracle"]])
report.figure(
    fig,
    "Test accuracy on Colored MNIST against the number of training images. "
    + "Bands span the seeds. " * (seeds > 1)
    + "The stars are the published results, with their authors' networks.",
    alt="Two curves of test accuracy against training images, for IRM and the grey oracle, with a "
    "star for each at 50,000 images.",
    budget=budget,
    headline=True,
)
report.download(sizes, "sizes", "Every seed's accuracy at each size.")

# %% tags=["remove-input"]
curve = sizes.groupby(["method", "images"])["accuracy"].mean()
report.say(
    f"From {n // 8:,} images to {n:,}, IRM goes from {curve['irm', n // 8]:.0f}% to "
    f"{curve['irm', n]:.0f}%, where {printed['irm']}% is published. The oracle, which only has to "
    f"read the digits, goes from {curve['oracle', n // 8]:.0f}% to {curve['oracle', n]:.0f}%, "
    f"where {printed['oracle']}% is published."
    + " With one seed, a difference of ten points in IRM's accuracy can be chance."
    * (seeds == 1)
)

# %% [markdown]
# ## How the settings were chosen
#
# No validation set can choose settings for this problem. Held-out training rows reward the colour, and
# so they select ERM. Someone has to look at the test accuracy, and it matters who did.
#
# - **$\lambda$ = 91,257, $c$ = 0.0011, and a warm-up of 38% of the steps** are the IRM authors'. They
#   took the best of 50 random trials, with the test accuracy in view.
# - **The default width, steps and learning rate** are ours, for speed; theirs are 390, 501 and 0.00049. We
#   tried about ten settings of IRM on seeds 100 to 104, also with the test accuracy in view.
# - **$\rho$'s 16 hidden units** are from the ZIN authors' code.
# - **$\rho$'s learning rate of 0.02** is ours. We tried 0.001, 0.02 and 0.1 on seed 101, and saw the test
#   accuracies. With centring, the last two both found the environments.
# - **The default noise on $z$** was not tuned. It puts one row in twenty nearer to the wrong environment.
#
# By default the page reports other seeds, from 0. The criteria were fixed before those ran, but after we
# had seen the earlier ones. The rule of taking $\rho$'s worst start came after a first run of seed 0. All
# methods share IRM's settings, as in the ZIN authors' script for the twin; the published ERM and oracle had
# settings of their own.
#
# The problem `colored-mnist` carries the IRM authors' own network and settings, so one sweep runs their
# protocol. A fit takes over a minute on one core, so only the [full protocol](../book/full-protocol.md) of
# this chapter includes it. Do not expect the published numbers from the included images: that network was
# chosen for 50,000, and it has far more room to memorise 8,000 than ours has.

# %%
if published_seeds:
    published = sweep(
        original,
        ["eiil", "oracle", "irm", "zin-gradient"],
        search="published",
        seeds=range(first_seed, first_seed + published_seeds),
    )

# %% tags=["hide-input"]
if published_seeds:
    errors = published.groupby("method", sort=False)[["train_error", "test_error"]]
    both = 100 - 100 * errors.mean().set_axis(["Training", "Test"], axis=1)
    report.table(
        both.assign(Published=printed).rename(index=names),
        "Mean accuracy (%) on Colored MNIST, by the library with the IRM authors' network and "
        "settings, beside the published test accuracy. A model above 75% in training has used the "
        "colour or memorised the flips.",
        budget=f"{published_seeds} seed{'s' * (published_seeds > 1)}, {n:,} training images, "
        "390 units a layer, 501 steps",
        digits=1,
        headline=True,
    )
    report.download(published, "published", "The rows of that sweep.")

# %% [markdown]
# To run it on the authors' 50,000 images too:
#
# ```bash
# invlab data mnist
# invlab sweep --problem colored-mnist \
#   -p images full --search published \
#   --method erm --method eiil --method irm \
#   --method zin-gradient --method oracle \
#   --out mnist.csv
# ```
#
# Add `-p twin true` for the twin, whose oracle sees the colour alone.
#
# ## Exercises
#
# ```{exercise}
# :label: ex-colored-mnist-1
# EIIL's published accuracy is above IRM's, although IRM is told the true environments. Measure how often
# the colour is flipped in each of the environments that EIIL invents. Why might they be better than the
# true ones?
# ```

# %% tags=["solution"]
env = IF.eiil_environments(kept["erm"](one.x).detach(), one.y, "binary")
right, wrong = colour_flips(one, env)
report.say(
    f"The colour is flipped in {right:.0%} of the rows that ERM gets right, and in {wrong:.0%} of "
    "its mistakes. The true environments have 20% and 10%. The wider the gap, the more plainly the "
    "colour looks unstable. But the twin has the same rows, so there EIIL makes the same case "
    "against a colour that is in fact invariant."
)

# %% [markdown]
# ```{exercise}
# :label: ex-colored-mnist-2
# V-REx {cite:p}`krueger2021` penalises the variance of the environments' risks. Put it into the loop, and
# compare it with IRM on half of Colored MNIST's training images.
# ```

# %% tags=["solution"]
half = replace(original, samples=n // 4).sample(first_seed)


def vrex(scores):
    return IF.vrex_penalty(IF.risks(scores, half.train.y, half.train.env, "binary"))


score = accuracy(train(half.train, first_seed, vrex), half.test)
rival = sizes.set_index(["method", "seed", "images"]).loc["irm", first_seed, n // 2]
report.say(
    f"With IRM's settings it scores {score:.0f}%, where IRM "
    f"scores {rival['accuracy']:.0f}% on the same seed. A model that follows the colour has a "
    "larger risk where the colour is flipped more often, so this penalty sees the shortcut too."
)

# %% [markdown]
# ```{exercise}
# :label: ex-colored-mnist-3
# Suppose that the noise on $z$ has standard deviation $s$, and that $\rho$ splits the rows at $z = 1/2$.
# How much of the gap of 0.1 between the colour's flip rates is left? Check your formula at $s = 1$.
# ```

# %% tags=["solution"]
noisy = replace(original, z_noise=1).sample(first_seed).train
low, high = colour_flips(noisy, noisy.z[:, 0] > 0.5)
report.say(
    r"A row lands on the wrong side with probability $m = \Phi_\mathcal{N}(-1/(2s))$. Each side is "
    r"then a mixture, with flip rates $0.2 - 0.1m$ and $0.1 + 0.1m$, so the gap is $0.1\,(1 - 2m)$. "
    f"At $s = 1$ that is {0.1 * (1 - 2 * norm.cdf(-0.5)):.3f}, and we measure {low - high:.3f}, with "
    f"a standard error of {2 * (0.15 * 0.85 / n) ** 0.5:.3f}. As $s$ grows the gap vanishes, and ZIN "
    "is left with pooled data."
)
