# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # A small margin, made fair (Table 1)
#
# AND-mask recognises a spurious feature by a change of sign between environments. The
# [last chapter](sign-consistency.py) showed that Example 3 often gives it nothing to recognise: with
# three environments, most draws contain a spurious feature whose sign is the same in all of them.
#
# The unit-tests paper {cite:p}`debartolomeis2022` repairs the problem with one small change. Its
# Table 1 reports that AND-mask then solves it, and that no other method does. We recompute the
# table, and ask why the others fail.

# %% tags=["parameters"]
# fmt: off
samples: int = 1000  # Rows in each environment {min: 200, max: 100000, paper: 10000}
steps: int = 4000  # Training steps {min: 100, max: 100000, paper: 10000}
trials: int = 50  # Random hyperparameter settings for each method {min: 5, max: 1000, paper: 150}
seeds: int = 3  # Data seeds {min: 2, max: 50}
more_seeds: int = 20  # Fresh seeds for the selected trials {min: 2, max: 500, paper: 50}
# fmt: on

# %% [markdown]
# Here is one draw of the modified problem. `means` has a row for each environment, which holds the
# means of its five spurious features in class 0.

# %%
import numpy as np
import pandas as pd

from invlab import report
from invlab.problems.unit_tests import ModifiedExample3

problem = ModifiedExample3(samples=samples)
splits = problem.sample(seed=0)
means = np.array(problem.parameters(seed=0))

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import seaborn as sns

from invlab.report import diagrams, plots

report.setup()
one_run = f"{samples:,} rows per environment, {steps:,} steps"
budget = f"{trials} trials × {seeds} seeds, {one_run}"

some, column = splits.train.thinned(200), 5 + np.abs(means).min(0).argmax()
fig, axes = plt.subplots(1, 2, figsize=(6, 2.9), sharex=True, sharey=True)
for ax, e, title in zip(axes, (0, 2), ("First", "Last"), strict=True):
    kind = np.where(some.y[some.env == e] == 1, "class 1", "class 0")
    order = ["class 0", "class 1"]
    look = {"hue": kind, "hue_order": order, "style": kind, "style_order": order}
    x, y = some.x[some.env == e][:, [0, column]].T.numpy()
    sns.scatterplot(x=x, y=y, **look, s=14, linewidth=0, legend=e == 2, ax=ax)
    ax.set(title=f"{title} environment", xlabel="an invariant feature")
axes[0].set_ylabel("a spurious feature")
sns.move_legend(axes[1], "center left", bbox_to_anchor=(0.95, 0.5), markerscale=1.6)
report.figure(
    fig,
    "Within an environment, the spurious feature separates the classes far better than the invariant "
    "one. But it points one way in the first environment, and the opposite way in the last.",
    alt="Two scatter plots: the classes overlap horizontally, and swap places vertically.",
    budget="200 rows per environment",
)

# %% [markdown]
# ## The modified Example 3
#
# As before, the two classes are equally common, and there are five features of each kind. In
# environment $e$, a row of class 0 is
#
# $$
# \begin{aligned}
# x_\text{inv} &= \mu_\text{inv} \mathbf 1 + \xi, \\
# x_\text{spu} &= \mu_e + \xi',
# \end{aligned}
# $$
#
# and a row of class 1 has the opposite means. The noise has standard deviation 0.1. The invariant
# mean, $\mu_\text{inv} = 0.1$, is no larger than that: this is the *small margin*. Each environment
# draws its own spurious mean $\mu_e$ from a standard normal law, so the spurious margin is typically
# many times larger. In the test rows, $x_\text{spu}$ is shuffled and says nothing about the class.

# %% tags=["hide-input"]
inv, spu = r"$x_\mathrm{inv}$", r"$x_\mathrm{spu}$"
ax = diagrams.causal(
    {inv: (0, 0), "$y$": (1.2, 0), spu: (2.4, 0)},
    [("$y$", inv, r"$\pm 0.1$")],
    changing=[("$y$", spu, r"$\pm \mu_e$")],
)
report.figure(
    ax.figure,
    "The label causes both kinds of feature. Only the dashed arrow changes with the environment.",
    alt="Arrows lead from the label to the invariant features and to the spurious features.",
)

# %% [markdown]
# How well can a model do without the spurious features? The best it can do is to add up the five
# invariant ones. Their sum has mean $\pm 0.5$ and standard deviation $0.1\sqrt 5$, so it has the wrong
# sign with probability $\Phi_\mathcal{N}(-\sqrt 5) = 0.0127$, where $\Phi_\mathcal{N}$ is the normal
# distribution function. We say that a method *solves* the problem if its test error is within 0.02
# of this floor.

# %%
from scipy.stats import norm

floor = norm.cdf(-(5**0.5))
SOLVED = floor + 0.02

# %% [markdown]
# The modification concerns only the last environment. Its spurious means keep their sizes, but each
# takes the sign opposite to that of the first environment:
#
# $$\mu_{n_\text{env},\,j} \leftarrow -\operatorname{sign}(\mu_{1,\,j})\, \lvert \mu_{n_\text{env},\,j} \rvert.$$
#
# That is one line of code. We apply it to the same draw of the original problem, and get the
# library's means.

# %%
from invlab.problems.unit_tests import Example3

original = np.array(Example3().parameters(seed=0))
modified = original.copy()
modified[-1] = -np.sign(original[0]) * np.abs(original[-1])
assert np.array_equal(modified, means)

# %% [markdown]
# Recall that AND-mask lets each environment vote with the sign of its gradient, and moves weight $j$
# only if the agreement $a_j = \lvert \operatorname{mean}_e \operatorname{sign} g_{ej} \rvert$ is at
# least $\tau$. On a spurious weight, the first and last votes now always cancel. A threshold that
# asks for more than all the remaining votes together can then never be met.
#
# ```{prf:proposition} What the modification guarantees
# :label: small-margin-guarantee
# :nonumber:
# With infinitely many rows and $w_\text{spu} = 0$, AND-mask masks every spurious feature in every
# draw of the modified problem if and only if
#
# $$\tau > \frac{n_\text{env} - 2}{n_\text{env}}.$$
# ```
#
# ```{admonition} Proof
# :class: dropdown
# While $w_\text{spu} = 0$, the gradient of spurious feature $j$ in environment $e$ has the sign of
# $\mu_{e,j}$ ([shown earlier](mask-probabilities.py)). The first and last signs cancel, which leaves
# $n_\text{env} - 2$ votes. So the agreement is at most $(n_\text{env} - 2)/n_\text{env}$, and any
# larger $\tau$ masks the feature.
#
# Conversely, with positive probability those remaining signs are all equal. The agreement then
# equals the bound, and no smaller or equal $\tau$ masks the feature.
# ```
#
# This is a guarantee for a rule that counts signs, so the modified test favours AND-mask by
# construction. It gives the other methods nothing comparable. The conditions
# $w_\text{spu} \cdot \mu_e = 1$, one for each environment, are three linear equations in five
# unknowns, so they have a solution. With those weights the score has the *same distribution* in all
# three training environments. No penalty that compares risks or scores between environments can
# object to it. The second exercise builds this classifier.
#
# ## Table 1: which methods solve it?
#
# We compare [the same methods as before](cows-and-camels.py). Each gets the same random search over
# its hyperparameters, and the trial with the lowest mean validation error is selected. With `rerun`,
# `sweep` then trains each selected trial again on fresh seeds. The paper does not do that, so we
# set those rows aside for now.

# %%
from invlab.search import summary, sweep

names = ["and-mask", "erm", "ib-irm", "iga", "irmv1", "oracle"]
search = {"search": "table1", "trials": trials, "seeds": seeds, "steps": steps}
rows = sweep(problem, names, rerun=more_seeds, **search)

searched, fresh = rows[~rows["rerun"]], rows[rows["rerun"]]
best = summary(searched).set_index("method")
printed = report.printed("unit-tests-table-1").set_index("method")


# %% tags=["hide-input"]
def plus_minus(mean, sd, digits):
    return mean.combine(sd, lambda m, s: f"{m:.{digits}f}\xa0±\xa0{s:.{digits}f}")


table = {
    "Printed": plus_minus(printed["mean"], printed["sd"], 2),
    "Measured": plus_minus(best["test_error"], best["test_error_sd"], 3),
    "Solved": (best["test_error"] <= SOLVED).map({True: "yes", False: "no"}),
}
report.table(
    pd.DataFrame(table).rename(index=report.label),
    "Table 1 of the unit-tests paper: test error on the modified Example 3, as mean ± standard "
    "deviation over seeds, selected on validation error.",
    budget=budget,
    headline=True,
)

# %% [markdown]
# ### The same trials on fresh seeds
#
# The paper averages over three seeds. That says little about the *size* of a failure, which depends
# on the $\mu_e$ that a seed happens to draw. The fresh seeds show the whole spread, and since they
# took no part in the selection, they cannot flatter it.

# %% tags=["hide-input"]
ax = plots.dots(fresh, "test_error", plt.subplots(figsize=(6, 3.4))[1])
mark = {"marker": "|", "s": 400, "color": "black", "zorder": 5}
ax.scatter(printed.loc[names, "mean"], range(len(names)), **mark)
ax.set_ylim(len(names) - 0.5, -0.5)
errors = fresh.pivot(index="seed", columns="method", values="test_error")
report.figure(
    ax.figure,
    "A dot is a fresh seed, a diamond is our mean, and a bar is the printed mean. AND-mask solves "
    f"{(errors['and-mask'] <= SOLVED).sum()} of the {more_seeds} draws. ERM's error ranges from "
    f"{errors['erm'].min():.2f} to {errors['erm'].max():.2f}.",
    alt="Test error of six methods on each fresh seed, with the printed and measured means.",
    budget=f"{more_seeds} seeds, {one_run}",
    headline=True,
)
report.download(
    rows,
    "trials",
    "Every trial and seed of the search, and the selected trials on the fresh seeds.",
)

# %% [markdown]
# Our verdicts rest on these fresh seeds. An `Estimate` is a mean with its standard error, and `judge`
# decides only if the whole 95% interval of each estimate lies on one side of a bound
# ([the general rule](../book/full-protocol.md#how-an-experiment-is-judged)). A smaller search would
# make it easier to find that a method fails, so only a run at the paper's budget may decide.

# %%
from invlab.report.evidence import Estimate, judge

ours = {m: Estimate.of(runs) for m, runs in fresh.groupby("method")["test_error"]}
solvers, failing = ["and-mask", "oracle"], ["erm", "irmv1", "ib-irm", "iga"]

# Each of these is positive if the method is on the side that the paper reports.
room = [(ours[m] - SOLVED) * (-1 if m in solvers else 1) for m in names]
full = samples >= 10_000 and steps >= 10_000 and trials >= 150
ranking = judge(room, low=0).given(full)

# %% tags=["remove-input"]
measured = ", ".join(f"{report.label(m)} {ours[m]:.3f}" for m in names)
report.claim(
    "unit-tests/table-1/ranking",
    statement="Apart from the Oracle, only AND-mask solves the modified Example 3.",
    printed="AND-mask and the Oracle",
    measured=measured,
    criterion="Those two have a mean test error within 0.02 of the best invariant error, 0.0127, "
    "and the other four do not.",
    **vars(ranking),
)

# %% [markdown]
# Do the numbers agree too? We allow a difference of 0.02 for the two rows that solve the problem, and
# 0.1 for the others, which is about the standard error of a mean over three seeds, by the paper's
# own ±. Before we call a value not reproduced, we also add that error to our interval, so that the
# paper is not blamed for the luck of its draw. We had seen Table 1 at the paper's budget when we
# fixed these margins.


# %%
def close_to(theirs):
    margin = {m: 0.02 if m in solvers else 0.1 for m in names}
    return judge([(ours[m] - theirs[m]) * (1 / margin[m]) for m in names], -1, 1)


values = close_to(printed["mean"])
if not values.holds:
    values = close_to({m: Estimate.from_summary(*printed.loc[m], 3) for m in names})

# %% tags=["remove-input"]
report.claim(
    "unit-tests/table-1/values",
    statement="The errors in Table 1 are reproduced.",
    printed=", ".join(
        f"{report.label(m)} {printed.loc[m, 'mean']:.2f}" for m in names
    ),
    measured=measured,
    criterion="Within 0.02 of the printed value for AND-mask and the Oracle, and 0.1 for the others.",
    **vars(values.given(full)),
)

# %% [markdown]
# ## What τ can mean with three environments
#
# The paper searches $\tau$ between 0.4 and 0.8, as if it were a dial. But three signs either all
# agree or split two to one, so the agreement is 1 or $1/3$, and nothing between. Every $\tau \le 1/3$
# masks nothing, and every larger $\tau$ demands a unanimous vote. To see this, we train with eight
# thresholds, and measure how far each model ends from the one with $\tau = 1$.

# %%
from invlab.methods import ANDMask

taus = [0.0, 0.2, 0.33, 0.34, 0.4, 0.6, 0.8, 1.0]
fit = ANDMask(tau=taus, lr=0.03, decay=1e-3).fit(splits.train, steps=steps)
distance = (fit.weights - fit.weights[:, -1:]).abs().amax(0)
by_tau = {"Test error": fit.error(splits.test)[0], "Distance": distance}

# %% tags=["hide-input"]
report.table(
    pd.DataFrame(by_tau, index=[f"τ = {tau:g}" for tau in taus]),
    "With three environments there are only two AND-masks, and the paper's whole range of τ gives "
    "the second. The distance is the largest difference from a weight at τ = 1.",
    budget=f"one seed, {one_run}",
)

# %% [markdown]
# ## How much of the failure is model selection?
#
# A method can fail in two ways. Perhaps none of its trials finds the invariant classifier. Or perhaps
# one does, and is not selected. The second is a real danger, because validation rows come from the
# training environments. There the spurious features can give almost no error, while the invariant
# classifier has 0.0127, so selection prefers the shortcut.
#
# To tell the two apart, we look at every trial. We also cheat, and `select` again on the test error:
# that gives the best that any rule for selection could have done with these trials.

# %%
from invlab.search import select

columns = ["validation_error", "test_error", "selected"]
per_trial = searched.groupby(["method", "trial"], as_index=False)[columns].mean()

peeking = summary(select(searched, by="test_error")).set_index("method")
honest, lucky = best.loc[failing, "test_error"], peeking.loc[failing, "test_error"]
share = (honest - lucky) / (honest - floor)

# %% tags=["hide-input"]
learners = per_trial[per_trial["method"] != "oracle"]
where = {"x": "validation_error", "y": "test_error"}
fig, ax = plt.subplots(figsize=(6, 3.9))
look = {"style": "method", "s": 22, "linewidth": 0, "alpha": 0.7}
sns.scatterplot(**plots.by_method(learners), **where, **look, ax=ax)
chosen = learners[learners["selected"] == 1]
ax.scatter(*chosen[list(where.values())].T.to_numpy(), s=130, fc="none", ec="black")
ax.set_xscale("symlog", linthresh=0.01)
ax.set_xticks([0, 0.01, 0.1, 0.5], ["0", "0.01", "0.1", "0.5"])
ax.set(xlabel="validation error", ylabel="test error", xlim=(-0.001, 0.7))
sns.move_legend(ax, "upper center", bbox_to_anchor=(0.45, -0.18), ncols=3, title="")
report.figure(
    fig,
    "Each mark is a trial, averaged over its seeds. A ring is a selected trial: the leftmost of its "
    "method, which need not be the lowest. The horizontal axis is linear below 0.01.",
    alt="Test error against validation error for every trial of five methods.",
    budget=budget,
)
table = {
    "On validation": honest,
    "On test": lucky,
    "Share": share.map("{:.0%}".format),
}
report.table(
    pd.DataFrame(table).rename(index=report.label),
    "Test error under two rules for selection, and the share of the excess over 0.0127 that the "
    "second removes. Selection on test error is a diagnosis, not a result: no user could apply it.",
    budget=budget,
)

# %% tags=["remove-input"]
rescued = ", ".join(map(report.label, lucky.index[lucky <= SOLVED]))
report.say(
    f"For IRMv1, selection accounts for {share['irmv1']:.0%} of the excess error, and its best trial "
    f"has a test error of {lucky['irmv1']:.3f}. "
    + (
        f"A perfect rule for selection would have solved the problem for {rescued}. "
        if rescued
        else "Not even a perfect rule for selection would have solved the problem for any of "
        "these four methods. "
    )
    + "AND-mask is largely spared this difficulty. Every τ in its search demands a unanimous vote, "
    "so validation cannot choose a threshold that lets the shortcut in."
)

# %% [markdown]
# ## Exercises
#
# ```{exercise}
# :label: ex-small-margin-1
# With five environments, which $\tau$ does {prf:ref}`the proposition <small-margin-guarantee>`
# require? Does all of the paper's range, 0.4 to 0.8, still work?
# ```

# %% tags=["solution"]
five = [ModifiedExample3(n_envs=5, samples=samples).sample(seed) for seed in range(8)]
masks = ANDMask(tau=[0.5, 0.7], lr=0.03, decay=1e-3)
fit = masks.fit([draw.train for draw in five], steps=steps // 4)
low, high = fit.error([draw.test for draw in five]).mean(0)
report.say(
    "It requires $\\tau > 3/5$, so the lower half of the range has no guarantee. There a four-to-one "
    "vote passes. A spurious feature gets such a vote when the three middle environments agree, "
    f"which has probability 1/4. Over eight seeds, the test error is {low:.3f} at τ = 0.5 and "
    f"{high:.3f} at τ = 0.7."
)

# %% [markdown]
# ```{exercise}
# :label: ex-small-margin-2
# Build the spurious classifier with $w_\text{spu} \cdot \mu_e = 1$ in all three environments. How does
# it do on the validation rows, and on the test rows?
# ```

# %% tags=["solution"]
direction = np.linalg.pinv(means) @ np.ones(3)
seen, unseen = (
    ((data.x[:, 5:].numpy() @ direction < 0) != data.y.numpy()).mean()
    for data in (splits.validation, splits.test)
)
report.say(
    "The pseudo-inverse gives the shortest solution of the three equations. Its validation error is "
    f"{seen:.4f} and its test error {unseen:.2f}. In every training environment its score is $\\pm 1$ "
    "plus the same noise, so it looks perfectly invariant. With more environments than spurious "
    "features there are more equations than unknowns, and this classifier disappears. The "
    "[stress tests](stress-tests.py) explore that."
)
