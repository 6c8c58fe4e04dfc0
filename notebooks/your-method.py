# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Your own method
#
# You have an idea for a penalty. How does it do on the unit tests? This chapter defines three new
# methods, a new problem and a new model in notebook cells, scores them exactly as the built-in ones
# are scored, and ends with a table that is ready for a paper. Nothing in the library is edited.
# Download the notebook, and put your idea in the place of ours.

# %% tags=["parameters"]
# fmt: off
samples: int = 1000  # Rows in each environment {min: 200, max: 100000}
steps: int = 1000  # Training steps {min: 100, max: 100000, paper: 5000}
trials: int = 20  # Random hyperparameter settings for each method {min: 2, max: 1000}
seeds: int = 2  # Data seeds {min: 1, max: 50, paper: 5}
# fmt: on

# %% [markdown]
# ## A penalty
#
# A predictor that leans on a shortcut tends to do better where the shortcut is more reliable. So
# suppose that we penalise the gap between the worst environment and the best. With $R_e$ the risk, or
# mean loss, in environment $e$, and $\bar R$ the mean of those risks, we minimise
#
# $$\bar R + \lambda\,\big(\max_e R_e - \min_e R_e\big)^2 .$$
#
# A method is a class. It declares each hyperparameter with a default and a range to search, here from
# $10^{-1}$ to $10^4$, and it defines one function. The library supplies $\bar R$, the optimiser, the
# learning rate and the weight decay.

# %%
from invlab.methods import Hyper, LogUniform, Method, hyper


class RiskGap(Method):
    name = "risk-gap"
    lam: Hyper = hyper(10.0, LogUniform(-1, 4))

    def penalty(self, stats):
        return self.lam * (stats.risk.amax(0) - stats.risk.amin(0)) ** 2


# %% [markdown]
# This function never sees a row. It receives `stats`, a few small tensors that describe each
# environment, and the engine differentiates through them. So a new method runs on the same
# fast path as the built-in ones. In the shapes below, E counts the environments, P the weights, C the model's outputs,
# and B the models.
#
# | `stats.` | Meaning | Shape |
# |---|---|---|
# | `weights` | $w$; a linear model's bias is last | P, B |
# | `risk` | $R_e$ | E, B |
# | `gradient` | $g_e$, the gradient of $R_e$ | E, P, B |
# | `scale_slope` | the slope of $R_e$ in a factor on the score | E, B |
# | `shift_slope` | its slope in an offset to the score | E, C, B |
# | `gradient_spread` | $\sum_e \lVert g_e - \bar g \rVert^2$ | B |
# | `score_variance` | the variance of the score | E, B |
# | `progress` | the fraction of training done | |
# | `memory` | a dictionary that is kept between steps | |
#
# Why B models? A search trains all its trials and seeds side by side, and the *last* axis holds them.
# So there is one rule: name the axes that you reduce over, as in `.amax(0)`, and leave the last one
# alone. `self.lam` has one value for each model, and broadcasts along it. A method that mixes the
# models is refused before training.
#
# Before a long run, check that the idea does something. At zero strength a penalty must equal ERM, and
# at full strength it must not. A penalty that was accidentally detached from the gradient fails the
# second check. A list of values trains one model for each.

# %%
from invlab.methods import ERM
from invlab.problems.unit_tests import ModifiedExample3

data = ModifiedExample3(samples=samples).sample(seed=0).train
erm = ERM().fit(data, steps=100).weights
off, on = (RiskGap(lam=[0, 100]).fit(data, steps=100).weights - erm).abs().amax(0)
assert off < 1e-5 < on

# %% [markdown]
# ## A gradient rule
#
# Some methods, such as AND-mask, have no objective, and change the gradient itself. For those, define
# `direction` instead of `penalty`. Ours is cautious: it gives each weight the *smallest* gradient that
# any environment asks for, and none if they disagree about the sign. In one formula, its direction is
#
# $$\max\big(0, \min_e g_{ej}\big) + \min\big(0, \max_e g_{ej}\big).$$
#
# The first term is nonzero only if all the gradients are positive, and the second only if all are negative.


# %%
class Cautious(Method):
    name = "cautious"

    def direction(self, stats):
        lowest, highest = stats.gradient.amin(0), stats.gradient.amax(0)
        return lowest.clamp(min=0) + highest.clamp(max=0)


# %% [markdown]
# ## A problem
#
# A problem lists its environments, and draws rows from one of them. The base class adds the three
# splits, the shuffling of the spurious features at test time, the Oracle and the scrambled form. In our
# problem a shortcut is equally accurate everywhere, but it grows *louder* from one environment to the next.

# %%
import numpy as np

from invlab.problems.base import Problem


class Louder(Problem):
    name = "louder"

    def environments(self, rng):
        return list(np.geomspace(0.3, 3, self.n_envs))

    def draw(self, volume, rng):
        y = rng.integers(2, size=self.samples)
        sign = (2 * y - 1)[:, None]
        x_inv = rng.normal(0.5 * sign, 1, (self.samples, self.dim_inv))
        return x_inv, volume * rng.normal(sign, 1, (self.samples, self.dim_spu)), y


# %% [markdown]
# If you have rows and no generator, wrap them in `Given` instead, as the
# [page on sweeps](../book/sweeps.md) shows.
#
# ## The leaderboard
#
# `sweep` takes classes beside names. Every method gets the same data, learning rates, decays, budget
# and rule for selection, and the work is shared among your cores. `summary` then averages the selected
# trial of each search over its seeds.

# %%
from invlab import report
from invlab.search import summary, sweep

options = {"search": "wide", "samples": samples, "steps": steps}
options |= {"trials": trials, "seeds": seeds}
rows = sweep(
    ["example1", "example2", "example3", "example3-modified", Louder],
    [RiskGap, Cautious, "erm", "irmv1", "v-rex", "and-mask", "oracle"],
    **options,
)
results = summary(rows)

# %% tags=["hide-input"]
report.setup()
budget = f"{trials} trials × {seeds} seeds, {samples:,} rows per environment, {steps:,} steps"
modified = results.set_index(["problem", "method"])["test_error"]["example3-modified"]
report.figure(
    report.leaderboard(results),
    "Test error, selected on validation error; paler is better. On the modified Example 3, cautious "
    f"has error {modified['cautious']:.3f} and risk-gap {modified['risk-gap']:.3f}, against "
    f"AND-mask's {modified['and-mask']:.3f}.",
    alt="Heat map of the test error of two new and five built-in methods on five problems.",
    budget=budget,
)
report.download(rows, "leaderboard", "Every trial and seed of this board.")

# %% [markdown]
# The built-in methods' results are cached, so running this again costs only your own. Those are trained
# afresh each time, because the cache cannot know what your code reads. An interrupted sweep still resumes.
#
# To do the same from the command line, put the class in a file such as `ideas.py`, and name it:
#
# ```console
# $ invlab sweep --problem example3-modified \
#     --method ideas:RiskGap --method erm --out rows.csv
# ```
#
# ## A penalty on rows and hidden features: Fishr
#
# Some penalties need more than each environment's means. Fishr {cite:p}`rame2022` asks that the
# gradients of single rows be equally *spread out* in every environment. For a weight $j$ of the network's
# last layer, let $v_{ej}$ be the variance, over the rows of environment $e$, of the gradient of a row's
# loss. The penalty is
#
# $$\lambda \operatorname*{mean}_{e,\,j}\, (v_{ej} - \bar v_j)^2,$$
#
# where $\bar v_j$ is the mean of $v_{ej}$ over the environments. We do not need a backward pass for each
# row. The last layer computes the score $f_i = w \cdot h_i + b$ from the hidden features $h_i$. So by the
# chain rule, row $i$'s gradient in $w_j$ is $\ell'_i\, h_{ij}$, where $\ell'_i$ is the slope of its loss
# in the score. For the bias, put 1 in the place of $h_{ij}$.
#
# `stats.by_row()` gives these pieces on any model, and only a method that asks for them pays for them.
# Here the models are on the *first* axis and the n rows on the last, and H counts the hidden features.
#
# | `rows.` | Meaning | Shape |
# |---|---|---|
# | `scores` | $f_i$ | B, C, n |
# | `losses` | $\ell_i$ | B, n |
# | `slopes` | $\ell'_i$ | B, C, n |
# | `features` | $h_i$, the inputs of the last layer | B, H, n |
# | `mean(values)` | each environment's mean of values (B, …, n) | E, …, B |

# %%
from torch.nn import functional as F


class Fishr(Method):
    name = "Fishr"
    lam: Hyper = hyper(1000.0, LogUniform(1, 4))

    def penalty(self, stats):
        rows = stats.by_row()
        inputs = F.pad(rows.features, (0, 0, 0, 1), value=1.0)  # B, H + 1, n
        g = rows.slopes[:, :, None] * inputs[:, None]  # B, C, H + 1, n
        v = rows.mean(g**2) - rows.mean(g) ** 2  # E, C, H + 1, B
        return self.lam * (v - v.mean(0)).square().mean((0, 1, 2))


# %% [markdown]
# The published method also smooths the variances over successive mini-batches. We use all the rows at
# every step, and leave that out.
#
# With so many axes a slip is easy, so we write the objective a second time, slowly and plainly: an
# ordinary torch network, and one call of autograd for each row.

# %%
import torch
from torch.nn.utils import parameters_to_vector as flat


def plain_objective(net, data, lam):
    scores = net(data.x)[:, 0]
    losses = F.binary_cross_entropy_with_logits(scores, data.y, reduction="none")
    last = list(net[-1].parameters())
    g = [flat(torch.autograd.grad(loss, last, create_graph=True)) for loss in losses]
    envs = [data.env == e for e in range(data.n_envs)]
    risks = torch.stack([losses[env].mean() for env in envs])
    v = torch.stack([torch.stack(g)[env].var(0, correction=0) for env in envs])
    return risks.mean() + lam * (v - v.mean(0)).square().mean()


# %% [markdown]
# One step of plain gradient descent, at a learning rate of 1, moves the weights by exactly minus the
# gradient. So we can read our method's gradient off a single step, and compare the two.

# %%
from invlab.engine import MLP, GradientDescent


class OneStep(Fishr):
    optimizer = GradientDescent


few = data.thinned(20)
fit = OneStep(lam=1000, lr=1).fit(few, steps=1, model=MLP((8,)), record=[0])
ours = (fit.history[0].weights - fit.weights)[:, 0]

net = fit.history[0].to_module()
plain, unpenalised = (
    flat(torch.autograd.grad(plain_objective(net, few, lam), list(net.parameters())))
    for lam in (1000, 0)
)
torch.testing.assert_close(ours, plain, rtol=1e-3, atol=1e-5)

# %% tags=["remove-input"]
report.say(
    f"The two gradients differ by at most {(ours - plain).abs().max():.1e}. The check is not an empty "
    f"one: leaving the penalty out would change them by up to {(plain - unpenalised).abs().max():.2f}."
)

# %% [markdown]
# Now for a short sweep. The name `"mlp:8"` asks for a network with one hidden layer of eight ReLUs. A
# network's statistics come from autograd over the rows, so each step costs much more than a linear
# model's, and we use a smaller budget.

# %%
small = {"search": "figures", "samples": samples // 2, "steps": steps // 5}
small |= {"trials": 4, "seeds": 1}
hidden = sweep(Louder, [Fishr, "erm"], model="mlp:8", **small)


# %%
def errors(rows):
    table = summary(rows).set_index("method").rename(index=report.label)
    names = {"validation_error": "Validation error", "test_error": "Test error"}
    return table[list(names)].rename(columns=names)


small_budget = f"4 trials, one seed, {small['samples']:,} rows per environment, {small['steps']:,} steps"
report.table(
    errors(hidden),
    "A small network on the louder problem, selected on validation error. A search this short shows "
    "that the method runs, and not how good it is.",
    budget=small_budget,
)

# %% [markdown]
# ## A model
#
# Any `torch.nn.Module` can be the model, and the methods stay as they are. Give the module itself or,
# so that each seed starts from other weights, a function that builds it from the numbers of inputs and
# outputs.

# %%
from torch import nn


def network(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 8), nn.Tanh(), nn.Linear(8, outputs))


deep = sweep("example3-modified", [RiskGap, Cautious, "erm"], model=network, **small)

# %% tags=["hide-input"]
import pandas as pd

report.table(
    errors(deep),
    "A network of our own on the modified Example 3, selected on validation error.",
    budget=small_budget,
)
report.download(
    pd.concat([hidden, deep], ignore_index=True),
    "networks",
    "Every trial of the two sweeps with networks.",
)

# %% [markdown]
# ## A table for a paper
#
# A careful reader will ask two things of a comparison. The first is how the hyperparameters were chosen.
# Validation rows come from the training environments, so they
# [favour the shortcut](small-margin.py). With `select="leave-one-out"`, each trial is instead trained
# without one environment and scored on that one, for each environment in turn. This tests it under a
# shift, and still reads no test row.
#
# The second is whether the winner was merely lucky on the seeds that selected it. With `rerun`, the
# selected trials are trained again on new seeds, and `summary` reports only those.

# %%
careful = sweep(
    ["example3-modified", Louder],
    [RiskGap, Cautious],
    select="leave-one-out",
    rerun=2 * seeds,
    **options,
)
table = summary(careful)

# %% [markdown]
# `to_markdown` turns that summary into a table for a README. Its caption states the seeds and the rule
# for selection, so that they cannot get lost.

# %%
from invlab.search import to_latex, to_markdown

report.say(to_markdown(table))

# %% [markdown]
# `to_latex` gives the same table for a paper.

# %%
report.say(f"```latex\n{to_latex(table)}```")

# %% tags=["remove-input"]
report.download(
    careful,
    "paper-table",
    "Every trial and seed behind this table, and the reruns.",
)

# %% [markdown]
# Give `sweep` a file name as `out`, and it saves its rows there, with a record of what made them. The
# [page on sweeps](../book/sweeps.md) describes this and every other option.
#
# A method with several stages overrides `train`, in place of `penalty` or `direction`.
# `invlab.methods.ISRMean` is a short example, and the [API reference](../book/api.md) describes the rest.
# To keep a training loop of your own, use the penalties as [plain torch functions](../book/own-loop.md).
#
# ## Exercises
#
# ```{exercise}
# :label: ex-your-method-1
# Write a method that follows the *median* of the environments' gradients. Does it solve the modified
# Example 3?
# ```


# %% tags=["solution"]
class Median(Method):
    def direction(self, stats):
        return torch.median(stats.gradient, dim=0).values


median = summary(sweep("example3-modified", Median, **options))["test_error"].item()
report.say(
    f"Its test error is {median:.3f}, against {modified['cautious']:.3f} for `cautious`. The median "
    "sides with the majority, and among three signs there always is one. So it does not hold a "
    "spurious weight still merely because the environments disagree about it."
)

# %% [markdown]
# ```{exercise}
# :label: ex-your-method-2
# A value that you set is not searched. Use that to hold `lam` at 1 and at 1,000, and compare the two
# on `Louder`. Which would a search select?
# ```

# %% tags=["solution"]
held = {"λ = 1": RiskGap(lam=1), "λ = 1,000": RiskGap(lam=1000)}
compared = errors(sweep(Louder, held, **options))
selected, better = compared.idxmin()
report.table(compared, "A dictionary's keys label the methods.", budget=budget)
report.say(
    f"A search would select {selected}, which has the lower validation error. "
    + (
        "Here that is also the better choice at test time, but nothing guarantees it."
        if selected == better
        else f"Yet {better} has the lower test error. A penalty can be good, and still lose on "
        "the leaderboard."
    )
)
