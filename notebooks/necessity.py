# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Are the conditions necessary? (Propositions 1 and 2, Corollary 1)
#
# ZIN finds the invariant features [under two conditions](identifiability.py) on the auxiliary
# variable $Z$. Condition 1 says that $Z$ must not make an invariant feature look unstable.
# Condition 2 says that it must expose every spurious one. {cite:t}`lin2022` also call them
# necessary: break either, and ZIN fails. That matters to anyone who has to choose a $Z$, since a
# real one will rarely be perfect.
#
# With a large penalty weight, they are right about Condition 2. Condition 1 is good advice, but it
# is not necessary. ZIN compares masks with each other, so the invariant mask need not be free of
# penalty. It need only pay less than its rivals.

# %% tags=["parameters"]
# fmt: off
tables: int = 200  # Random models of each kind {min: 50, max: 20000, paper: 1500}
seed: int = 0  # Random seed {min: 0}
# fmt: on

# %%
import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns

from invlab import report
from invlab.report import diagrams
from invlab.theory import (
    Evidence,
    FiniteModel,
    agree,
    analyse,
    counterexample,
    examples,
    mask_name,
    unmet,
)

report.setup()
rng = np.random.default_rng(seed)
enough = tables >= 200  # Fewer random models decide nothing.

# %% [markdown]
# ## Which line ends lowest?
#
# Recall that a mask $S$ is a set of features, and that its objective is a straight line in the
# penalty weight $\lambda$:
#
# $$L(S) = H(S) + \lambda P(S).$$
#
# The least risk $H(S)$ says how well its features predict. The penalty $P(S)$ says how much better
# they would predict if the rows were first split by $Z$. ZIN takes the lowest line. If Condition 1
# fails, a cause has a penalty and its line rises. Here are two models in which that happens. Both
# have one cause, $X_1$, and one effect, $X_2$; we describe them below.

# %%
drifting = analyse(examples.example_1(p_inv=(0.65, 0.95)))
leaky = analyse(examples.leaky_z())

lines = pd.DataFrame(
    {"model": name, "mask": mask_name(mask), "λ": lam, "L": score.objective(lam)}
    for name, found in {"drifting label": drifting, "leaky Z": leaky}.items()
    for mask, score in found.scores.items()
    for lam in (0, 16)
)

# %% tags=["hide-input"]
fig, axes = plt.subplots(1, 2, sharey=True, figsize=(6.4, 3.3))
for ax, (title, part) in zip(axes, lines.groupby("model"), strict=True):
    sns.lineplot(part, x="λ", y="L", hue="mask", style="mask", lw=2, ax=ax)
    ax.set(title=title, xlabel="penalty weight λ", ylabel="objective (nats)")
    ax.set_ylim(0.3, 1.1)
    ax.get_legend().remove()
fig.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=4)
report.figure(
    fig,
    "Two models that break Condition 1, so the line of the cause x1 rises in both. On the left it "
    "is never the lowest, as the paper predicts. On the right it rises more slowly than any other, and "
    "is the lowest for every large λ.",
    alt="Two panels of four straight lines. On the left the empty mask ends lowest. On the right "
    "the mask x1 ends lowest.",
    headline=True,
)

# %% [markdown]
# Before we judge the paper, we should agree on the rules.
#
# - **The assumptions stand.** The paper states its [four assumptions](#zin-hypotheses) once, and
#   keeps them throughout. So a model counts against it only if all four hold there, and the code
#   below refuses any other.
# - **The predictors are perfect.** We allow every predictor, so $\epsilon = 0$.
# - **The weight is large.** Near $\lambda = 0$, ZIN is ERM, and the invariant mask loses whatever
#   $Z$ is. So we take $\lambda$ large, as the paper's proof of its Proposition 1 does. *Necessary*
#   means necessary for success at all large $\lambda$.
#
# Far enough to the right, the line with the smallest slope is the lowest, wherever it started. That
# settles exactly when ZIN succeeds.
#
# ```{prf:proposition} The exact criterion
# :label: necessity-criterion
# :nonumber:
#
# The invariant mask $S_\text{inv}$ is the only minimiser for all large $\lambda$ if and only if
# every other mask has either a larger penalty, or the same penalty and a larger risk.
# ```
#
# ```{admonition} Proof
# :class: dropdown
#
# The difference $L(S) - L(S_\text{inv})$ is linear in $\lambda$. It is positive for all large
# $\lambda$ exactly when its slope is positive, or its slope is zero and its intercept is positive.
# There are finitely many masks, so one $\lambda$ serves for them all. $\square$
# ```
#
# To prove that ZIN fails, then, we must produce a rival mask that pays less than the invariant one,
# or pays the same and predicts better. A broken Condition 2 hands us that rival. A broken Condition
# 1 need not.
#
# ## Proposition 2: Condition 2 is necessary
#
# Suppose that a spurious feature behaves in the same way at every value of $Z$. To ZIN it looks
# like one more cause. If the true causes are stable too, ZIN gladly takes them all, since more
# features predict better. If they are not, the impostor is the safer choice, because its line is
# flat and theirs rises.
#
# ```{prf:proposition} A spurious feature that Z cannot expose defeats ZIN
# :label: necessity-second
# :nonumber:
#
# *Proposition 2 of the ZIN paper.* Let Assumptions 2 and 4 hold, and let a spurious feature $j$
# have $P(\{j\}) = 0$.
#
# 1. If $P(S_\text{inv}) = 0$, then $S_\text{inv} \cup \{j\}$ beats $S_\text{inv}$ at every
#    $\lambda$.
# 2. Otherwise $\{j\}$ beats $S_\text{inv}$ whenever
#
#    $$\lambda > H(Y) / P(S_\text{inv}).$$
# ```
#
# ```{admonition} Proof
# :class: dropdown
#
# **Case 1.** No partition gains anything on $S_\text{inv}$ or on $j$, so by Assumption 2 none gains
# anything on their union. Both lines are flat, and by Assumption 4 the union's is lower by at least
# $\gamma$.
#
# **Case 2.** The line of $\{j\}$ is flat, and a feature cannot raise the least risk, so that line
# is no higher than $H(Y)$. Risks are not negative, so the invariant mask's line is at least
# $\lambda P(S_\text{inv})$. Together,
#
# $$
# \begin{aligned}
# L(\{j\}) &\le H(Y) < \lambda P(S_\text{inv}) \\
# &\le L(S_\text{inv}). \quad \square
# \end{aligned}
# $$
# ```
#
# The paper's proof is the first case, which is the one in which Condition 1 holds. The second case
# [completes it](#erratum-second-condition): if a cause has penalty $C'$, then Assumption 3 gives
# the invariant mask a penalty of at least $\delta C'$. That case does need a large $\lambda$. When
# both conditions fail, the invariant mask can win over a middle range, as the last exercise shows.
#
# We test both cases on random models of three kinds. The first two get an extra spurious feature,
# which copies the label in the same way for every $z$.
#
# - With **stable causes**, the label's mechanism is the same for every $z$. In about half of them
#   the causes' frequencies shift, and the label's with them. That is enough to expose the extra
#   feature, so Condition 2 holds there after all.
# - With **drifting causes** the mechanism changes with $z$, which breaks Condition 1. We reweight
#   these models so that the label is a fair coin for every $z$, which keeps the extra feature
#   hidden.
# - The [**compensated children**](identifiability.py#what-each-hypothesis-rules-out) break
#   Assumption 2, so the proposition says nothing about them. They are here to show that our test
#   can fail.


# %%
def stable_causes():
    model = examples.random_model(rng)
    return examples.with_stable_effect(model, rng.uniform(0.55, 0.95))


def drifting_causes():
    model = examples.balanced(examples.random_model(rng, drift=True))
    return examples.with_stable_effect(model, rng.uniform(0.55, 0.95))


def compensated():
    shift, p_inv, p_spu = rng.uniform((0.6, 0.8, 0.8), (0.75, 0.95, 0.9))
    return examples.compensated_child(shift, p_inv, p_spu)


kinds = {"stable": stable_causes, "drifting": drifting_causes, "child": compensated}
models = [(kind, make()) for kind, make in kinds.items() for _ in range(tables // 2)]

# %% [markdown]
# `Evidence` keeps the models that meet every hypothesis of the proposition, and looks among them
# for one in which its conclusion fails. We also record what happens in each model, whether or not
# it meets them.


# %%
def breaks(analysis, name):
    return not analysis.checks[name].holds


second = Evidence("zin/proposition-2", [analyse(model) for _, model in models])
both = sum(breaks(a, "Condition 1") for a in second.covered)
outcomes = pd.DataFrame(
    {
        "kind": kind,
        "breaks_1": breaks(a, "Condition 1"),
        "breaks_2": breaks(a, "Condition 2"),
        "covered": not unmet(second.id, a),
        "wins": a.threshold < np.inf,
        "unbeaten": a.invariant in a.regimes[-1].winners,
    }
    for (kind, _), a in zip(models, second.cases, strict=True)
)

# %% tags=["hide-input"]
counted = {
    "Condition 2 fails": "breaks_2",
    "… and the invariant mask wins": "breaks_2 & wins",
    "Condition 2 fails, Assumptions 1–4 hold": "covered",
    "… and Condition 1 fails too": "covered & breaks_1",
    "… and nothing beats the invariant mask": "covered & unbeaten",
}
counts = pd.DataFrame({name: outcomes.eval(test) for name, test in counted.items()})
report.table(
    counts.groupby(outcomes.kind, sort=False).sum().T.rename_axis(columns=None),
    "Numbers of random models. The second row counts ZIN's successes without Condition 2, whether or not "
    "the assumptions hold. Only the last row counts counterexamples to Proposition 2.",
    budget=f"{tables // 2:,} models of each kind",
)
report.download(outcomes, "condition-2", "What holds in every random model.")
report.claim(
    second.id,
    statement="If Condition 2 fails, some mask beats the invariant one at large λ.",
    printed="Condition 2 is necessary",
    measured=f"{second}. Condition 1 fails too in {both:,} of them",
    criterion="The invariant mask is beaten at large λ in every random model that meets the "
    "hypotheses. Some of those must keep Condition 1, and some break it",
    holds=second,
    decisive=enough and 0 < both < len(second.covered),
    erratum="erratum-second-condition",
)

# %% [markdown]
# ## Proposition 1: Condition 1 is not necessary
#
# The paper's Proposition 1 says that if some invariant feature has a positive penalty, then another
# mask beats $S_\text{inv}$. Its argument is the one that we just used: the invariant mask's line
# rises, so it must in the end cross a flat one. That is right, if there is a flat one.
#
# ```{prf:proposition} A rising line loses to a flat one
# :label: necessity-first
# :nonumber:
#
# *Proposition 1 of the ZIN paper, repaired.*
# If $P(S_\text{inv}) > 0$ and some mask $S$ has $P(S) = 0$, then $S$ beats $S_\text{inv}$ whenever
#
# $$\lambda > H(Y) / P(S_\text{inv}).$$
#
# In particular, the empty mask does so if $Y$ is independent of $Z$.
# ```
#
# ```{admonition} Proof
# :class: dropdown
#
# This is the second case of {prf:ref}`Proposition 2 <necessity-second>`, with $S$ in place of
# $\{j\}$. If $Y$ is independent of $Z$, it has the same law in every inferred environment.
# Specialists without features then have nothing to gain, so $P(\emptyset) = 0$. $\square$
# ```
#
# The left panel at the top of the page is such a case. It is Example 1 with a *drifting label*: $Y$
# copies $X_1$ with probability $0.65$ in one environment and $0.95$ in the other. The label is
# still a fair coin in both, so the empty mask has a flat line, and at large $\lambda$ ZIN prefers
# to use no feature at all.
#
# The paper's proof takes the flat line for granted. Its rival is the set of features that are
# stable one by one. But that set may be empty, and even the empty mask can have a penalty. If the
# label is more common at some values of $Z$, then a specialist with no features at all can beat the
# shared predictor, just by knowing its group's frequency. No assumption forbids that, and the
# paper's Corollary 1 even takes $Z = Y$. In fairness, its Section 5.4 has in mind a $Z$ that says
# little or nothing about $Y$, and the time and the place of its synthetic experiments are
# independent of the label. There the repair applies.
#
# ### A counterexample
#
# We want a $Z$ that says a lot about the label, but almost nothing more once the cause is known.
# Then the cause pays a little, and every other mask pays more.
#
# ```{admonition} Leaky Z
#
# There are two equally likely environments. The cause $X_1$ is 1 with probability $1/5$ in the
# first and $4/5$ in the second. $Y$ copies $X_1$ with probability $0.8$, and $X_2$ copies $Y$ with
# probability $0.7$ or $0.9$. $Z$ records the environment, with one flaw: a tenth of the first
# environment's rows with $Y = 1$ are filed under the second.
# ```

# %% tags=["hide-input"]
cause, label, effect, env, z = "$X_1$", "$Y$", "$X_2$", "$e$", "$Z$"
ax = diagrams.causal(
    {
        cause: (0, 0),
        label: (1.2, 0),
        effect: (2.4, 0),
        env: (1.2, 1.9),
        z: (1.2, 0.95),
    },
    [(cause, label, "0.8"), (env, z), (label, z, "leak")],
    changing=[(env, cause), (env, effect), (label, effect, "0.7 or 0.9")],
    hidden=[env],
)
report.figure(
    ax.figure,
    "Leaky Z. The hidden environment e changes the frequency of the cause and the reliability of the "
    "effect. Z is a record of e, into which a little of the label has leaked.",
    alt="X1 points to Y, and Y to X2. A hidden environment points to X1, X2 and Z. Y also points to Z.",
)

# %% [markdown]
# Without the leak, both conditions would hold, and the cause would have the only flat line. The
# leak tilts that line a little, which breaks Condition 1. But the other lines were already much
# steeper. `counterexample` raises an error unless every hypothesis of the proposition holds in the
# model.

# %%
first = counterexample("zin/proposition-1", leaky)
masks, checks = leaky.masks_table(), leaky.checks_table()

# %% tags=["hide-input"]
report.table(
    masks.drop(columns="best partition"),
    "Leaky Z: every mask pays, and the cause pays least.",
    digits=4,
)
report.table(
    checks.filter(regex=r"\d$", axis=0),
    "All four assumptions and Condition 2 hold. Condition 1 fails.",
)

# %% [markdown]
# With two values of $Z$, a mask with a penalty gains under every partition that tells them apart.
# So Assumption 3 holds here even if we read it for the empty mask too.
#
# Is the model a freak? We draw random ones whose label mechanism drifts with $Z$, this time without
# making the label a fair coin. The drifting models of the last section all have a flat line, so
# they test the repair.

# %%
drawn = [examples.random_model(rng, drift=True) for _ in range(tables)]
drifts = Evidence("zin/proposition-1", map(analyse, drawn))

with_flat_line = [
    second.cases[i] for i in outcomes.index[outcomes.kind == "drifting"]
]
repaired = Evidence("beyond/flat-rival", [drifting, *with_flat_line])

# %% tags=["remove-input"]
report.say(
    f"Condition 1 fails and all four assumptions hold in {len(drifts.covered):,} of {tables:,} such "
    f"models. In {len(drifts.refuting):,} of those, nothing beats the invariant mask at large $\\lambda$."
    + " So the paper's warning is usually right."
    * (2 * len(drifts.refuting) < len(drifts.covered))
)
report.download(
    pd.DataFrame(
        {"covered": not unmet(drifts.id, a), "threshold": a.threshold}
        for a in drifts.cases
    ),
    "condition-1",
    "For every random model: whether it meets the hypotheses, and the λ above which ZIN succeeds.",
)
report.claim(
    first.id,
    statement="If Condition 1 fails, some mask beats the invariant one.",
    printed="Condition 1 is necessary",
    measured=f"With leaky Z the cause has penalty {leaky.checks['Condition 1'].constant:.6f}, and "
    f"is the only winner for λ > {leaky.threshold:.6f}. For the repair, {repaired}",
    criterion="With leaky Z, some mask beats the invariant one at large λ. Repair: any mask without "
    "a penalty does so just above λ = H(Y) / P(invariant)",
    holds=first,
    repair_holds=bool(repaired),
    erratum="erratum-first-condition",
)

# %% [markdown]
# ## Corollary 1: letting Z see the label
#
# With no auxiliary variable at hand, it is tempting to infer the environments from the data
# themselves. The paper warns against three ways of doing so. The third, a free choice of
# environment for every row, is what EIIL does.
#
# All three go wrong for one reason: the adversary can sort the rows by label. In a group where
# every label is 1, a specialist makes no mistakes, whichever features it is given. The specialists
# save *all* of the risk, so the penalty stops measuring invariance.
#
# ```{prf:corollary} A Z that reveals the label breaks Condition 1
# :label: necessity-corollary
# :nonumber:
#
# *Corollary 1 of the ZIN paper.* Under Assumption 4, Condition 1 fails if $\rho(Z)$ can be a
# one-to-one function of (a) $Y$, (b) $(X, Y)$ or (c) the row's index in a data set.
#
# *Our addition.* If there are at least as many inferred environments as classes, every mask then
# has
#
# $$L(S) = (1 + \lambda) H(S).$$
#
# So ZIN ranks masks exactly as ERM does, and keeps every feature.
# ```
#
# ```{admonition} Proof
# :class: dropdown
#
# In all three cases $Y$ is a function of $Z$; in (c) the probabilities are the data set's
# frequencies. By Assumption 4 another feature lowers a cause's risk, so the cause leaves some class
# in doubt. An environment for that class alone settles the doubt, and the cause has a penalty.
#
# With an environment for each class, the adversary can give each row wholly to that of its label.
# Every specialist then predicts a constant and has no risk, which no partition can better, so
# $P(S) = H(S)$. Each feature lowers $H$ by at least $\gamma$, so the full mask has the lowest
# line. $\square$
# ```
#
# To check the three cases on Example 1, we need a model whose $Z$ is a function of the row.
# `seeing` takes a list of rows with their probabilities, and the value of $Z$ for each.


# %%
def seeing(rows, probabilities, zs):
    def law(z, x1, x2, y):
        listed = zip(rows, probabilities, zs, strict=True)
        return sum(p for row, p, seen in listed if (row, seen) == ((x1, x2, y), z))

    values = {"z": sorted(set(zs))}
    return analyse(FiniteModel(law, invariant=["x1"], spurious=["x2"], values=values))


# %% [markdown]
# For (a) and (b), the rows are the eight possible ones, with their pooled probabilities. For (c),
# they are a data set of eight rows. We also try case (a) on random models. Two environments are
# enough, one for each class.

# %%
cells = list(itertools.product((0, 1), repeat=3))
pooled = examples.example_1().table.sum(0).flatten()
data = [cells[i] for i in (0, 0, 2, 4, 3, 5, 7, 7)]
choices = {
    "(a) Z = Y": seeing(cells, pooled, [y for _, _, y in cells]),
    "(b) Z = (X, Y)": seeing(cells, pooled, cells),
    "(c) Z = index": seeing(data, [1 / 8] * 8, range(8)),
}
drawn = [examples.label_as_z(examples.random_model(rng)) for _ in range(tables // 2)]
revealing = Evidence("zin/corollary-1", map(analyse, drawn))

# %% tags=["hide-input"]
winners = {
    name: " tied with ".join(map(mask_name, a.regimes[-1].winners))
    for name, a in choices.items()
}
causes = {name: a.scores["x1",] for name, a in choices.items()}
report.table(
    pd.DataFrame(
        [
            (cause.risk, cause.penalty, winners[name])
            for name, cause in causes.items()
        ],
        index=list(choices),
        columns=["risk of x1", "its penalty", "winner"],
    ),
    "When Z reveals the label, the penalty equals the risk, and keeping every feature is optimal.",
    digits=4,
)
report.claim(
    revealing.id,
    statement="Condition 1 fails if Z encodes (a) the label, (b) features and label, or (c) the index.",
    printed="It fails in all three cases",
    measured="The cause's penalty is "
    + ", ".join(f"{cause.penalty:.4f}" for cause in causes.values())
    + f" in cases (a) to (c). With Z = Y in random models, {revealing}",
    criterion="Condition 1 fails in the three cases, and in every random model that meets the "
    "hypotheses",
    holds=all(breaks(a, "Condition 1") for a in choices.values()) and revealing,
    decisive=enough,
)

# %% [markdown]
# The corollary and its warning stand: ZIN fails here. But the text that introduces Proposition 1
# says that it fails by dropping a cause, and it does not. It fails by keeping every spurious
# feature. We check that on all of these models.

# %%
exclusion = counterexample("zin/proposition-1/exclusion", choices["(a) Z = Y"])
like_erm = all(
    all(abs(score.penalty - score.risk) < 1e-12 for score in a.scores.values())
    and a.regimes[-1].winners == (max(a.scores, key=len),)  # The full mask.
    for a in (*choices.values(), *revealing.covered)
)

# %% tags=["remove-input"]
report.claim(
    exclusion.id,
    statement="If Condition 1 fails, ZIN's solution leaves out an invariant feature.",
    printed="Some invariant features are excluded (the opening of Section 5.3)",
    measured=f"On Example 1 with Z = Y, the winner is {winners['(a) Z = Y']}",
    criterion="The winner at large λ lacks x1. Repair: when Z reveals a binary label, every penalty "
    "equals its risk, and the full mask wins",
    holds=exclusion,
    repair_holds=like_erm,
    erratum="erratum-exclusion",
)

# %% [markdown]
# [Choosing Z](choosing-z.py) tries this with a trained $\rho$ of limited capacity.
#
# ## Theorem 3: necessity under other losses
#
# The second half of the paper's Theorem 3 calls both conditions necessary under a general loss. Our
# proofs of the two propositions used only that the loss is not negative, so we expect the same
# answers. We repeat both tests under squared loss, on the same models.

# %%
squared = [analyse(model, loss="squared") for _, model in models]
second_squared = Evidence("zin/theorem-3/condition-2", squared)
both = sum(breaks(a, "Condition 1") for a in second_squared.covered)

leaky_squared = analyse(examples.leaky_z(), loss="squared")
first_squared = counterexample("zin/theorem-3/condition-1", leaky_squared)
repaired = Evidence("beyond/flat-rival", squared)

# %% tags=["remove-input"]
report.claim(
    second_squared.id,
    statement="At large λ, Condition 2 is necessary under other losses too.",
    printed="If it fails, some mask beats the invariant one",
    measured=f"Under squared loss, {second_squared}. Condition 1 fails too in {both:,} of them",
    criterion="That of Proposition 2, under squared loss",
    holds=second_squared,
    decisive=enough and 0 < both < len(second_squared.covered),
    erratum="erratum-second-condition",
)
report.claim(
    first_squared.id,
    statement="Condition 1 is necessary under other losses too.",
    printed="If it fails, some mask beats the invariant one",
    measured="With leaky Z and squared loss, the cause has penalty "
    f"{leaky_squared.checks['Condition 1'].constant:.6f}, and is the only winner for "
    f"λ > {float(leaky_squared.threshold):.6f}. For the repair, {repaired}",
    criterion="That of Proposition 1, under squared loss",
    holds=first_squared,
    repair_holds=bool(repaired),
    erratum="erratum-first-condition",
)

# %% [markdown]
# ## How to choose Z
#
# For choosing among features, under the four assumptions, the two conditions together are
# sufficient, and they are a sound guide. They are not equally strict. If a large $\lambda$ is to
# work, $Z$ *must* follow the changes in every spurious feature. It *should* say nothing more about
# the label once the causes are known, though a small leak need not be fatal.
#
# ## Exercises
#
# ```{exercise}
# :label: ex-necessity-1
#
# How large a leak does ZIN tolerate in the leaky $Z$ model? Try leaks in steps of $0.01$.
# ```

# %% tags=["solution"]
by_leak = {i / 100: analyse(examples.leaky_z(i / 100)) for i in range(100)}
limit = min(leak for leak, a in by_leak.items() if a.threshold == np.inf)
last = max(leak for leak in by_leak if leak < limit)
report.say(
    f"The invariant mask wins at large $\\lambda$ for every leak up to {last}, where the threshold "
    f"has grown from {by_leak[0].threshold:.1f} to {by_leak[last].threshold:.1f}. At {limit} the "
    f"mask {mask_name(by_leak[limit].regimes[-1].winners[0])} has the smaller penalty, and by "
    "the exact criterion no large $\\lambda$ can help."
)

# %% [markdown]
# ```{exercise}
# :label: ex-necessity-2
#
# Corollary 1 does not cover $Z = X$, the features without the label. What does ZIN select on
# Example 1 then?
# ```

# %% tags=["solution"]
from_x = seeing(cells, pooled, [(x1, x2) for x1, x2, _ in cells])
report.say(
    f"It selects {mask_name(from_x.regimes[-1].winners[0])} at every $\\lambda$. A split by $X$ tells "
    f"a predictor that sees all of $X$ nothing new, so that mask's penalty is "
    f"{from_x.scores['x1', 'x2'].penalty:g}. The cause alone pays {from_x.scores['x1',].penalty:.4f}, "
    "because the split can reveal the effect. This is the repaired Proposition 1, with the full mask "
    "as the flat line."
)

# %% [markdown]
# ```{exercise}
# :label: ex-necessity-3
#
# In the model with [two causes](identifiability.py#what-each-hypothesis-rules-out), Condition 1
# fails and ZIN succeeds. Is that a second counterexample to Proposition 1?
# ```

# %% tags=["solution"]
two_causes = analyse(examples.two_causes())
report.say(
    f"No. It breaks {' and '.join(unmet('zin/proposition-1', two_causes))}: the penalty of $X_1$ is "
    f"{two_causes.scores['x1',].penalty:.4f}, and falls to {two_causes.scores['x1', 'x2'].penalty:g} "
    "when $X_2$ is added. The model shows a limit of the paper's assumptions, and no error."
)

# %% [markdown]
# ```{exercise}
# :label: ex-necessity-4
#
# Let $Y$ and $Z$ be independent fair coins. $X_1$ agrees with $Y$ with probability $0.79$ or
# $0.81$, according to $Z$, and $X_2$ with probability $0.75$ for both. The chance that they both
# agree is $0.04$ below the product of theirs in the first environment, and $0.04$ above it in the
# second. Both conditions fail. Does some $\lambda$ still find $X_1$?
# ```


# %% tags=["solution"]
def both_fail(z, x1, x2, y):
    together = (-0.04, 0.04)[z] * (1 if x1 == x2 else -1)
    return (agree(x1, y, (0.79, 0.81)[z]) * agree(x2, y, 0.75) + together) / 4


window = analyse(FiniteModel(both_fail, invariant=["x1"], spurious=["x2"]))
assert not unmet("zin/proposition-2", window)
(middle,) = [each for each in window.regimes if each.winners == (("x1",),)]
report.say(
    f"Yes. All four assumptions hold, and $X_1$ alone wins for $\\lambda$ between {float(middle.start):.1f} and "
    f"{float(middle.end):.0f}. Beyond that, {mask_name(window.regimes[-1].winners[0])} takes over. So "
    "Proposition 2 is about large $\\lambda$, unless Condition 1 holds."
)
