# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Real tables
#
# In a generated problem the causes are perfectly invariant, so any shift at all gives a spurious
# feature away. In a real table every column shifts a little. Can ZIN still tell which one to give up,
# and does it leave the others alone?
#
# We take five public tables, train on their earlier rows and test on the later ones. Nobody knows
# their true causes, so **we plant the shortcuts ourselves**: each is an added column that reads the
# target well at first, worse later on, and badly, backwards or not at all at test time. The tables are
# real, and the shortcuts are not. This chapter is about ZIN (default), the library's own method, and
# explains how it works.

# %% tags=["parameters"]
# fmt: off
rows: int = 3000  # Most training rows of a table, and most test rows {min: 500, max: 20000, paper: 20000}
shortcut: str = "corrupted"  # The shortcut on which all methods are compared {choices: [corrupted, noisier, fading]}
steps: int = 400  # Training steps of V-REx and ZIN (authors' code) {min: 100, max: 100000, paper: 3000}
# fmt: on

# %% [markdown]
# The models here are scikit-learn estimators, and the library's have the same interface.

# %%
import inspect
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from invlab import InvariantRegressor, ZINRegressor, ZINSelector, report
from invlab.methods import CollapseWarning, GradientZIN
from invlab.problems.shortcuts import SHORTCUTS, TABLES, RealTable
from invlab.report import diagrams

report.setup()
# On some tables there is no shift to find, and the results will show it.
warnings.simplefilter("ignore", CollapseWarning)

# %% [markdown]
# Our running example is a table of Atlantic storms, in which the target is the wind speed. We plant a shortcut,
# cut the training years into six periods, and see how each column goes with the target in each period.

# %%
tables = {name: RealTable.load(name).thinned(rows) for name in TABLES}
storms = tables["storms"].planted(SHORTCUTS[shortcut])
train = storms.x.assign(wind=storms.y)[~storms.test]
period = np.ceil(6 * storms.position[~storms.test]).astype(int)

links = train.groupby(period).corr()["wind"].unstack().drop(columns="wind")
links.index = storms.z[~storms.test].groupby(period).median()
moves = links.max() - links.min()

# %% tags=["hide-input"]
budget = f"at most {rows:,} training rows of each table"
fig, ax = plt.subplots(figsize=(6.2, 3.3))
sns.lineplot(links, markers=True, dashes=False, palette=[*report.PALETTE[:5]], ax=ax)
ax.set(xlabel="year", ylabel="correlation with wind speed", ylim=(-1.05, 1.05))
sns.move_legend(ax, "center left", bbox_to_anchor=(1, 0.5))
report.figure(
    fig,
    "How five columns go with the wind speed of Atlantic storms, in six periods. The planted "
    f"shortcut's correlation moves by {moves['shortcut']:.2f}, but the real columns move too, by up "
    f"to {moves.drop('shortcut').max():.2f}.",
    alt="Five lines of correlation against the year. Pressure stays near minus one, the shortcut "
    "starts near one and falls, and the others wander around zero.",
    budget=budget,
)

# %% [markdown]
# ## The tables and the shortcuts
#
# | Table | Target | $z$ | Test rows |
# |---|---|---|---|
# | `ames` | Log price of a house in Ames | Year built | From 1990 |
# | `humidity` | Humidity at New York's airports | Month | From July |
# | `king-county` | Log price of a house near Seattle | Year built | From 1980 |
# | `storms` | Wind speed of a storm | Year | From 2010 |
# | `transit` | Riders at a station in Chicago | Date | From 2012 |
#
# [Data and licences](../book/data.md) credits their sources. There are three kinds of shortcut.

# %% tags=["remove-input"]
report.say(
    "\n".join(f"- `{name}`: {inspect.getdoc(f)}" for name, f in SHORTCUTS.items())
)

# %% [markdown]
# ## What marks a shortcut
#
# We need one more tool. The *conditional mutual information* $I(a; b \mid c)$ is how much knowing $b$ lowers the
# best log loss for $a$, once $c$ is known. It is a difference of two
# [conditional entropies](../book/notation.md#conditional-entropy),
#
# $$I(a; b \mid c) = H(a \mid c) - H(a \mid b, c),$$
#
# and it is zero exactly when $b$ tells nothing more about $a$.
#
# [Objective (2)](identifiability.py) charges a set of features $S$ for what the environment $e$ still says
# about the target, which is $I(y; e \mid S)$. Its proof needs some set for which that charge is zero, and a
# real table has none. Worse, the charge can *fall* when a true cause is dropped. The prediction gets noisier, and
# the same shift is harder to see in the noise.
#
# So we ask the question from the other side: what does a shortcut look like? Write $U$ for the columns under
# suspicion, and $S$ for the rest. A shortcut is an *effect* of the target, made by a process that changes.

# %% tags=["hide-input"]
ax = diagrams.causal(
    {"$S$": (0, 0), "$y$": (1, 0), "$U$": (2, 0), "$e$": (2, 1)},
    [("$S$", "$y$")],
    changing=[("$y$", "$U$"), ("$e$", "$U$")],
    hidden=["$e$"],
)
report.figure(
    ax.figure,
    "A shortcut U is made from the target y, in a way that changes (dashed) with the unseen "
    "environment e (grey). Its only path to the other columns S goes through y.",
    alt="A causal diagram. S points to y. Both y and a hidden e point to U.",
)

# %% [markdown]
# That picture leaves two marks in the data.
#
# **Mark 1: it shifts, and the shift matters.** Three quantities are positive.
#
# - $I(U; e \mid y, S)$: the way in which the column is made changes.
# - $I(y; e \mid U, S)$: so the best prediction from all the columns changes.
# - $I(y; U \mid S, e)$: and the column is of use, so a model will lean on it.
#
# A harmless column can have any two of these. So we take the least of the three, and call it the column's *shift*.
#
# **Mark 2: it knows the other columns only through the target.** Once $y$ and $e$ are fixed, $U$ tells nothing about
# $S$. So $I(U; S \mid y, e)$, which we call its *dependence*, is zero. A true cause lacks this mark, even if the
# causes are independent of each other. Among storms with the same wind speed, a high value of one cause must be
# made up for by a low value of another.
#
# To estimate these, we treat the columns as Gaussian. An entropy is then half the logarithm of the variance that a
# linear regression leaves unexplained, plus a constant that cancels in every difference. To condition on $e$, we
# fit a separate regression in each of the six periods.


# %%
def entropy(column, given, within_periods):
    total = 0
    for _, part in train.groupby(period * within_periods):
        inputs = part[given].assign(intercept=1.0)
        fit = np.linalg.lstsq(inputs, part[column])[0]
        variance = ((part[column] - inputs @ fit) ** 2).sum() / (len(part) - len(fit))
        total += np.log(variance) / 2 * len(part) / len(train)
    return total


# %% [markdown]
# Each information is a difference of two such entropies, in nats a row. We try each column in turn as $U$.
# A true information is never negative, but an estimate of one that is zero can be.


# %%
def marks(u, y="wind"):
    s = [name for name in train if name not in (u, y)]
    own = entropy(u, [y, *s], False) - entropy(u, [y, *s], True)
    target = entropy(y, [u, *s], False) - entropy(y, [u, *s], True)
    use = entropy(y, s, True) - entropy(y, [u, *s], True)
    dependence = entropy(u, [y], True) - entropy(u, [y, *s], True)
    return {"shift": min(own, target, use), "dependence": dependence}


found = pd.DataFrame({name: marks(name) for name in storms.x}).T

# %% tags=["hide-input"]
real = found.drop("shortcut")
report.table(
    found,
    f"The two marks, in nats a row. The shortcut's shift is {found['shift']['shortcut']:.3f}, and a "
    f"real column's at most {real['shift'].max():.3f}. Its dependence is "
    f"{found.dependence['shortcut']:.3f}, and a real column's at least {real.dependence.min():.3f}.",
    budget=budget,
)

# %% [markdown]
# ## The procedure
#
# ZIN (default) is not told the periods. It first lets a decision tree cut $z$ into at most eight environments,
# between which the columns' links to $y$ differ most.
#
# It then weighs what dropping a column would gain against what it would cost. It does so for each column, and for each
# cluster of columns that move together. The result is the *worth* of dropping $U$,
#
# $$\lambda\,(\text{shift} - \text{doubt}) - I(y; U \mid S).$$
#
# The last term is the cost: the risk that dropping $U$ adds. The shift is the gain, and $\lambda$ says how much
# we care about it. The *doubt* protects real causes, which shift a little too. It is small if either of two things
# speaks against $U$.
#
# - The dependence is small, so $U$ looks like an effect of $y$.
# - The shift that would remain without it, $I(y; e \mid S)$, is small. Then the other columns are invariant, which is the
#   paper's own reason to drop a feature.
#
# So the doubt is the smaller of two numbers, a multiple of each. The group with the highest worth for its size is
# dropped, and this repeats while any worth is positive. What is left is fitted by plain ERM.
# [The reference](../book/default-zin.md) gives every constant with its reason. It also describes a projection,
# which can remove a direction in place of whole columns.
#
# No model is trained until the columns are chosen, so the choice can serve any model. `ZINSelector` makes
# it as a step of a scikit-learn pipeline. Its `shift_` is each column's shift, and `support_` says whether the
# column is kept.

# %%
selector = ZINSelector().fit(
    storms.x[~storms.test], train.wind, z=storms.z[~storms.test]
)

# %% tags=["hide-input"]
report.table(
    pd.DataFrame(
        {"shift_": selector.shift_, "support_": selector.support_}, index=[*storms.x]
    ),
    f"The selector's results, with {selector.n_environments_} inferred environments. It subtracts "
    "sampling noise, and does not blame a column that it keeps for a drift in the target itself.",
    budget=budget,
)

# %% [markdown]
# ## The comparison
#
# Four linear models and two of boosted trees now meet each table. V-REx needs environments, and gets the quartiles
# of $z$. Each method runs as [the estimators](../book/estimators.md) run it, untuned. V-REx and
# ZIN (authors' code) are trained by gradient descent, so a small `steps` works against them.
#
# `table.loss(model)` fits a model to the training rows, and returns its mean squared error on the test rows.


# %%
def erm(table):
    return table.loss(make_pipeline(StandardScaler(), Ridge()))


def default(table):
    return table.loss(ZINRegressor(), z=table.z)


def everyone(table):
    v_rex = InvariantRegressor("v-rex", steps=steps)
    authors = GradientZIN(lr=max(0.005, min(0.05, 50 / steps)))
    trees = HistGradientBoostingRegressor(max_iter=50, random_state=0)
    selected = make_pipeline(ZINSelector(), trees)
    return {
        "ERM": erm(table),
        "V-REx": table.loss(v_rex, env=np.ceil(4 * table.position)),
        "ZIN (authors' code)": table.loss(
            ZINRegressor(authors, steps=steps), z=table.z
        ),
        "ZIN (default)": default(table),
        "Trees": table.loss(trees),
        "Selector + trees": table.loss(selected, zinselector__z=table.z),
    }


# %% [markdown]
# We run them on each table as it is, and again with a shortcut. The tables have different units, so we divide each
# error by that of ERM on the real columns. A result of 1 is then as good as ERM with no shortcut to mislead it.
# In the figure, tables with the same result share one dot.

# %%
clean, hurt = {}, {}
for name, table in tables.items():
    clean[name] = everyone(table)
    hurt[name] = everyone(table.planted(SHORTCUTS[shortcut]))
clean, hurt = pd.DataFrame(clean).T, pd.DataFrame(hurt).T
unit = clean["ERM"]
clean, hurt = clean.div(unit, axis=0), hurt.div(unit, axis=0)

# %% tags=["hide-input"]
colours = [*map(report.color, ["erm", "v-rex", "zin-gradient", "zin"]), "0.55", "0.1"]
both = {"Nothing planted": clean, "With the shortcut": hurt}
results = pd.concat(both, names=["case", "table"])
long = results.reset_index().melt(["case", "table"], var_name="method")
fig, axes = plt.subplots(2, 1, figsize=(6.2, 5), sharex=True)
for ax, (case, part) in zip(axes, long.groupby("case"), strict=True):
    ax.axvline(1, color="0.7", lw=1)
    sns.stripplot(
        part,
        x="value",
        y="method",
        hue="method",
        palette=colours,
        jitter=False,
        alpha=0.7,
        size=7,
        log_scale=True,
        ax=ax,
    )
    ax.set(
        title=case, xlabel="test error ÷ that of ERM on the real columns", ylabel=""
    )
    ax.xaxis.set_major_locator(plt.LogLocator(subs=(1, 2, 5)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_formatter("")
spent = f"{budget}; {steps:,} steps for V-REx and ZIN (authors' code)"
report.figure(
    fig,
    f"One dot for each table; left is better. With the {shortcut} shortcut, the median is "
    f"{hurt['ERM'].median():.2f} for ERM and {hurt['ZIN (default)'].median():.2f} for ZIN "
    f"(default). ZINSelector takes the trees from {hurt['Trees'].median():.2f} to "
    f"{hurt['Selector + trees'].median():.2f}.",
    alt="Two strip plots of relative test error for six methods, without and with a shortcut.",
    budget=spent,
    headline=True,
)
for case in ("Nothing planted", "With the shortcut"):
    report.table(
        results.loc[case].T, f"{case}: the figure's values.", budget=spent, digits=2
    )
report.download(long, "comparison", "The relative test errors of this figure")

# %% [markdown]
# We now give ZIN (default) all three shortcuts. A case counts if the shortcut raises ERM's error by more than
# a tenth, and it is *rescued* if ZIN (default) takes back 85% of that rise. For the trees, we add up
# what the shortcut costs over the five tables, and see how much of that `ZINSelector` takes back.

# %%
cases = []
for name, table in tables.items():
    for kind, make in SHORTCUTS.items():
        planted = table.planted(make)
        errors = {
            "erm": erm(planted) / unit[name],
            "zin": default(planted) / unit[name],
        }
        cases.append({"table": name, "shortcut": kind, **errors})
cases = pd.DataFrame(cases)

counted = cases[cases.erm > 1.1]
rescued = counted.erm - counted.zin >= 0.85 * (counted.erm - 1)
worst = max((cases.zin / cases.erm).max(), clean["ZIN (default)"].max())
opened = (hurt["Trees"] - clean["Trees"]).sum()
closed = (hurt["Trees"] - hurt["Selector + trees"]).sum() / opened

# %% tags=["remove-input"]
report.download(cases, "shortcuts", "The relative test errors in each case")
data = "Five real tables, with planted shortcuts"
report.claim(
    "beyond/real-tables/no-harm",
    statement="On these tables, with or without the three shortcuts, ZIN (default) is never much "
    "worse than ERM.",
    measured=f"At worst {worst:.2f} times ERM's error on the same columns, and "
    f"{clean['ZIN (default)'].mean():.2f} on average with nothing planted",
    criterion="At most 1.15 in every case, and 1.03 on average with nothing planted.",
    holds=worst <= 1.15 and clean["ZIN (default)"].mean() <= 1.03,
    printed="Little or no loss against ERM",
    data=data,
)
report.claim(
    "beyond/real-tables/rescue",
    statement="ZIN (default) rescues real tables from a planted shortcut.",
    measured=f"{rescued.sum()} of {len(rescued)} cases rescued",
    criterion="At least 85% of the cases.",
    holds=rescued.mean() >= 0.85,
    printed="Most cases rescued",
    data=data,
)
report.claim(
    "beyond/real-tables/any-model",
    statement="The same choice of columns rescues boosted trees.",
    measured=f"The selector takes back {closed:.0%} of what the {shortcut} shortcut costs the trees",
    criterion="At least 85%, summed over the tables.",
    holds=closed >= 0.85,
    printed="Most of the harm undone",
    data=data,
)

# %% [markdown]
# These five tables were among those on which the procedure was designed, so they flatter it.
# [The reference](../book/default-zin.md) scores it on 19 tables and 20 kinds of shortcut, and gives the
# tables and kinds that were set aside on their own.
#
# ## Where invariance does not help

# %% tags=["remove-input"]
gains = (clean[["V-REx", "ZIN (authors' code)", "ZIN (default)"]] < 0.95).sum()
report.say(
    "Each table has a real shift between its training and test rows, before we plant anything. Of the "
    f"{len(clean)} tables, ZIN (default) improves on ERM by 5% or more in {gains['ZIN (default)']}, "
    f"V-REx in {gains['V-REx']} and ZIN (authors' code) in {gains.iloc[1]}. Boosted trees, which know "
    f"nothing of invariance, do so in {(clean['Trees'] < 0.95).sum()}."
)

# %% [markdown]
# Dropping a column mends one fault: a link to the target that changes *within the training rows*. It does
# nothing for a target that drifts, for test rows outside the range of the training rows, or for a model
# that is too simple. So treat ZIN (default) as insurance against a decaying column, and not as a better
# model. It also has a price. If an unstable column happens to stay useful at test time, ERM wins by
# keeping it, and nothing in the training rows can tell the two futures apart.
#
# ## Exercises
#
# ```{exercise}
# :label: ex-real-tables-1
#
# Plant a reading of the target that is equally good in all the training rows, and useless at test time.
# Which of the two marks does it lack? What will ZIN (default) do?
# ```


# %% tags=["solution"]
def steady(y, position, test, rng):
    return np.where(test, 0, y) + rng.normal(0, 0.3, len(y))


table = tables["king-county"]
trap = table.planted(steady)
with_erm, with_zin = np.array([erm(trap), default(trap)]) / unit["king-county"]
report.say(
    "It lacks the first mark. Its dependence is zero, but so is its shift, since the way in which it "
    f"is made never changes in training. ERM's error is {with_erm:.2f} times what it was, and that of "
    f"ZIN (default) {with_zin:.2f} times. This is [the impossibility result](impossibility.py) on a "
    "real table."
)

# %% [markdown]
# ```{exercise}
# :label: ex-real-tables-2
#
# The weight $\lambda$ trades training risk against stability. From the formula, at what $\lambda$ does a
# shortcut with no doubt against it start to be dropped? Find that point for `king-county`.
# ```

# %% tags=["solution"]
planted = table.planted(SHORTCUTS[shortcut])
errors = {
    lam: planted.loss(ZINRegressor(penalty=lam), z=planted.z) / unit["king-county"]
    for lam in (0.25, 1, 4, 20, 100)
}
found = "; ".join(f"{error:.2f} at λ = {lam:g}" for lam, error in errors.items())
report.say(
    "With no doubt, the worth is positive once $\\lambda$ exceeds the column's information about the "
    f"target divided by its shift. The relative test error is {found}. A fall marks the point "
    "where the shortcut goes. A larger $\\lambda$ does not reach a real column as long as its doubt exceeds its shift."
)
