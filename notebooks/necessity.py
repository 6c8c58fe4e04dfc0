# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Are the conditions necessary?
#
# ZIN finds the invariant features [under two conditions](identifiability.py) on the auxiliary
# variable $Z$. Condition 1 says that $Z$ must not make an invariant feature look unstable.
# Condition 2 says that it must expose every spurious one. {cite:t}`lin2022` also call them
# necessary: break either, and ZIN fails.
#
# With a large penalty weight, they are right about Condition 2. Condition 1 is good advice, but it is
# not necessary. ZIN compares masks with each other, so the invariant mask need not be free of penalty. It need only pay less
# than its rivals.

# %% tags=["parameters"]
# fmt: off
tables: int = 200  # Random models of each kind {min: 50, max: 20000, paper: 1500}
seed: int = 0  # Random seed {min: 0}
# fmt: on

# %% tags=["hide-input"]
import itertools

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from invlab import report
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
drifting = analyse(examples.example_1(p_inv=(0.65, 0.95)))
leaky = analyse(examples.leaky_z())
enough = tables >= 200  # Fewer random models decide nothing.

# %% tags=["hide-input"]
fig, axes = plt.subplots(1, 2, sharey=True, figsize=(7, 3.3))
weights = np.array([0, 16])
for ax, title, found in zip(
    axes, ("drifting label", "leaky Z"), (drifting, leaky), strict=True
):
    for (mask, score), dash in zip(
        found.scores.items(), (":", "-", "--", "-."), strict=True
    ):
        ax.plot(weights, score.objective(weights), dash, lw=2, label=mask_name(mask))
    ax.set(title=title, xlabel="penalty weight λ", ylim=(0.3, 1.1))
axes[0].set_ylabel("objective (nats)")
fig.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
report.figure(
    fig,
    "Two models that break Condition 1, so the line of the cause x1 rises in both. On the left it "
    "is never the lowest, as the paper predicts. On the right it is the lowest for every large λ.",
    alt="Two panels of four straight lines. On the left the empty mask ends lowest. On the right "
    "the mask x1 ends lowest.",
    headline=True,
)

# %% [markdown]
# ## What is necessary
#
# Recall that a mask $S$ is a set of features, and that its objective is the line
# $L(S) = H(S) + \lambda P(S)$. The least risk $H(S)$ says how well its features predict. The
# penalty $P(S)$ says how much better they would predict if the rows were first split by $Z$.
#
# The paper states its [four assumptions](identifiability.py#the-theorem) once, and they stand
# throughout. So a model counts against it only if all four hold there, and the code below refuses
# any other. We allow every predictor, so $\epsilon = 0$. We take $\lambda$ large, as the paper's
# proof of its Proposition 1 does: near $\lambda = 0$ the invariant mask loses whatever $Z$ is. So
# *necessary* means necessary for all large $\lambda$.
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
# ## Condition 2 is necessary
#
# ```{prf:proposition} A spurious feature that Z cannot expose defeats ZIN
# :label: necessity-second
# :nonumber:
#
# *Proposition 2 of the ZIN paper.* Let Assumptions 2 and 4 hold, and let a spurious feature $j$
# have $P(\{j\}) = 0$.
#
# 1. If $P(S_\text{inv}) = 0$, then $S_\text{inv} \cup \{j\}$ beats $S_\text{inv}$ at every $\lambda$.
# 2. Otherwise $\{j\}$ beats $S_\text{inv}$ for every $\lambda > H(Y) / P(S_\text{inv})$.
# ```
#
# A spurious feature that never changes in training looks like one more cause. If the true causes
# are stable too, ZIN takes them all. If they are not, the impostor is the safer choice.
#
# ```{admonition} Proof
# :class: dropdown
#
# 1. No partition gains anything on $S_\text{inv}$ or on $j$, so by Assumption 2 none gains anything
#    on their union. Both lines are flat, and by Assumption 4 the union's is lower by at least
#    $\gamma$.
# 2. The line of $\{j\}$ is flat, and a feature cannot raise the least risk, so
#    $L(\{j\}) \le H(Y)$. Risks are not negative, so $L(S_\text{inv}) \ge \lambda P(S_\text{inv})$,
#    which is larger. $\square$
# ```
#
# The paper's proof is the first case, which is the one in which Condition 1 holds. The second case
# [completes it](#erratum-second-condition): if a cause has penalty $C'$, then
# Assumption 3 gives $P(S_\text{inv}) \ge \delta C'$. That case does need a large $\lambda$. When both
# conditions fail, the invariant mask can win over a middle range, as the last exercise shows.
#
# We test both cases on random models, by giving each a spurious feature that copies the label in
# the same way for every $z$. In the second kind the label's mechanism drifts with $Z$, which breaks
# Condition 1. To see that the test can fail, we add random
# [compensated children](identifiability.py#what-each-hypothesis-rules-out), which break
# Assumption 2.


# %%
def stable(model):
    return examples.with_stable_effect(model, rng.uniform(0.55, 0.95))


makers = {
    "stable causes": lambda: stable(examples.random_model(rng)),
    "drifting causes": lambda: stable(
        examples.balanced(examples.random_model(rng, drift=True))
    ),
    "compensated children": lambda: examples.compensated_child(
        *rng.uniform((0.6, 0.8, 0.8), (0.75, 0.95, 0.9))
    ),
}
models = {kind: [make() for _ in range(tables // 2)] for kind, make in makers.items()}
second = {
    kind: Evidence("zin/proposition-2", map(analyse, drawn))
    for kind, drawn in models.items()
}


# %% tags=["hide-input"]
def breaking(analyses, name):
    return [a for a in analyses if not a.checks[name].holds]


def winning(analyses):
    return sum(a.threshold < np.inf for a in analyses)


counts = {
    kind: {
        "Condition 2 fails": len(breaking(found.cases, "Condition 2")),
        "… and the invariant mask wins": winning(
            breaking(found.cases, "Condition 2")
        ),
        "Condition 2 fails, Assumptions 1–4 hold": len(found.covered),
        "… and Condition 1 fails too": len(breaking(found.covered, "Condition 1")),
        "… and nothing beats the invariant mask": len(found.refuting),
    }
    for kind, found in second.items()
}
report.table(
    pd.DataFrame(counts),
    "Numbers of random models. Without the assumptions, the invariant mask can win although "
    "Condition 2 fails. The last row counts the counterexamples to Proposition 2.",
    budget=f"{tables // 2:,} models of each kind",
)
pooled_second = Evidence(
    "zin/proposition-2", [a for found in second.values() for a in found.cases]
)
both = len(breaking(pooled_second.covered, "Condition 1"))
report.claim(
    "zin/proposition-2",
    statement="If Condition 2 fails, some mask beats the invariant one at large λ.",
    printed="Condition 2 is necessary",
    measured=f"{pooled_second}. Condition 1 fails too in {both:,} of them",
    criterion="The invariant mask is beaten at large λ in every random model that meets the "
    "hypotheses. Some of those must keep Condition 1, and some break it",
    holds=pooled_second,
    decisive=enough and 0 < both < len(pooled_second.covered),
    erratum="erratum-second-condition",
)

# %% [markdown]
# ## Condition 1 is not
#
# The paper's Proposition 1 says that if some invariant feature has a positive penalty, then another
# mask beats $S_\text{inv}$. What can be proved is weaker.
#
# ```{prf:proposition} A rising line loses to a flat one
# :label: necessity-first
# :nonumber:
#
# *Proposition 1 of the ZIN paper, repaired.*
# If $P(S_\text{inv}) > 0$ and some mask $S$ has $P(S) = 0$, then $S$ beats $S_\text{inv}$ for
# every $\lambda > H(Y) / P(S_\text{inv})$. In particular, the empty mask does so if $Y$ is
# independent of $Z$.
# ```
#
# ```{admonition} Proof
# :class: dropdown
#
# This is the second case of {prf:ref}`Proposition 2 <necessity-second>`, with $S$ in place of
# $\{j\}$. If $Y$ is independent of $Z$, it has the same law in every inferred environment, and
# $P(\emptyset) = 0$. $\square$
# ```
#
# The left panel at the top of the page is such a case. It is Example 1 with a *drifting label*: $Y$
# copies $X_1$ with probability $0.65$ in one environment and $0.95$ in the other. The label is still
# a fair coin in both, so at large $\lambda$ ZIN prefers to use no feature at all.
#
# The paper's proof takes the flat line for granted. It uses the set of features that are stable one
# by one, but that set may be empty, and the empty mask pays a penalty whenever $Z$ tells us
# something about $Y$. No assumption forbids that, and the paper's Corollary 1 even takes $Z = Y$. In
# fairness, its Section 5.4 has in mind a $Z$ that says little or nothing about $Y$, and in its Example 1
# and its synthetic experiments the two are independent. There the repair applies.
#
# ```{admonition} Counterexample: leaky Z
#
# There are two equally likely environments. The cause $X_1$ is 1 with probability $1/5$ in the
# first and $4/5$ in the second. $Y$ copies $X_1$ with probability $0.8$, and $X_2$ copies $Y$ with
# probability $0.7$ or $0.9$. $Z$ records the environment, with one flaw: a tenth of the first
# environment's rows with $Y = 1$ are filed under the second.
# ```
#
# `counterexample` raises an error unless every hypothesis of the proposition holds in the model.

# %%
first = counterexample("zin/proposition-1", leaky)

# %% tags=["hide-input"]
report.table(
    leaky.masks_table(),
    "Leaky Z: every mask pays, and the cause pays least.",
    digits=6,
)
report.table(
    leaky.checks_table().filter(regex=r"\d$", axis=0),
    "All four assumptions and Condition 2 hold. Condition 1 fails.",
)

# %% [markdown]
# With two values of $Z$, a mask with a penalty gains under every partition that tells them apart.
# So Assumption 3 holds here even if we read it for the empty mask too.
#
# Is the model a freak? We draw random ones whose label mechanism drifts with $Z$. The drifting
# models of the last section all have a flat line, so they test the repair.

# %%
drifts = Evidence(
    "zin/proposition-1",
    [analyse(examples.random_model(rng, drift=True)) for _ in range(tables)],
)
repaired = Evidence("beyond/flat-rival", [drifting, *second["drifting causes"].cases])

# %% tags=["remove-input"]
report.say(
    f"Condition 1 fails and all four assumptions hold in {len(drifts.covered):,} of {tables:,} such "
    f"models. In {len(drifts.refuting):,} of those, nothing beats the invariant mask at large "
    "$\\lambda$. So the paper's warning is usually right."
)
report.claim(
    "zin/proposition-1",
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
# ## Letting Z see the label
#
# With no auxiliary variable at hand, it is tempting to infer the environments from the data
# themselves. The paper warns against three ways of doing so.
#
# ```{prf:corollary} A Z that reveals the label breaks Condition 1
# :label: necessity-corollary
# :nonumber:
#
# *Corollary 1 of the ZIN paper.* Under Assumption 4, Condition 1 fails if $\rho(Z)$ can be a
# one-to-one function of (a) $Y$, (b) $(X, Y)$ or (c) the row's index in a data set.
#
# *Our addition.* If there are at least as many inferred environments as classes, every mask then has
# $L(S) = (1 + \lambda) H(S)$. So ZIN ranks masks exactly as ERM
# does, and keeps every feature.
# ```
#
# In each case the adversary can sort the rows by label. Its specialists then make no mistakes,
# whichever features they are given.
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
# We check the three cases on Example 1, with a data set of eight rows for (c), and case (a) on
# random models too. Two environments are enough, one for each class.

# %%
pooled = examples.example_1().table.sum(0)
cells = list(itertools.product((0, 1), repeat=3))
data = [cells[i] for i in (0, 0, 2, 4, 3, 5, 7, 7)]


def seeing(law, values):
    return analyse(
        FiniteModel(law, invariant=["x1"], spurious=["x2"], values={"z": values})
    )


choices = {
    "(a) Z = Y": analyse(examples.label_as_z(examples.example_1())),
    "(b) Z = (X, Y)": seeing(
        lambda z, x1, x2, y: (z == (x1, x2, y)) * pooled[x1, x2, y], cells
    ),
    "(c) Z = index": seeing(
        lambda z, x1, x2, y: (data[z] == (x1, x2, y)) / 8, range(8)
    ),
}
revealing = Evidence(
    "zin/corollary-1",
    [
        analyse(examples.label_as_z(examples.random_model(rng)))
        for _ in range(tables // 2)
    ],
)

# %% tags=["hide-input"]
rows = {
    name: {
        "risk of x1": a.scores["x1",].risk,
        "penalty of x1": a.scores["x1",].penalty,
        "Condition 1": "holds" if a.checks["Condition 1"].holds else "fails",
        "winner": " tied with ".join(map(mask_name, a.regimes[-1].winners)),
    }
    for name, a in choices.items()
}
report.table(
    pd.DataFrame.from_dict(rows, orient="index"),
    "When Z reveals the label, the penalty equals the risk, and keeping every feature is optimal.",
    digits=4,
)
report.claim(
    "zin/corollary-1",
    statement="Condition 1 fails if Z encodes (a) the label, (b) features and label, or (c) the index.",
    printed="It fails in all three cases",
    measured="The cause's penalty is "
    + ", ".join(f"{a.scores['x1',].penalty:.4f}" for a in choices.values())
    + f" in cases (a) to (c). With Z = Y in random models, {revealing}",
    criterion="Condition 1 fails in the three cases, and in every random model that meets the "
    "hypotheses",
    holds=len(breaking(choices.values(), "Condition 1")) == len(choices)
    and revealing,
    decisive=enough,
)
like_erm = all(
    abs(s.penalty - s.risk) < 1e-12
    and a.regimes[-1].winners == (max(a.scores, key=len),)
    for a in (*choices.values(), *revealing.covered)
    for s in a.scores.values()
)
report.claim(
    "zin/proposition-1/exclusion",
    statement="If Condition 1 fails, ZIN's solution leaves out an invariant feature.",
    printed="Some invariant features are excluded (the opening of Section 5.3)",
    measured=f"On Example 1 with Z = Y, the winner is {rows['(a) Z = Y']['winner']}",
    criterion="The winner at large λ lacks x1. Repair: when Z reveals a binary label, every penalty "
    "equals its risk, and the full mask wins",
    holds=counterexample("zin/proposition-1/exclusion", choices["(a) Z = Y"]),
    repair_holds=like_erm,
    erratum="erratum-exclusion",
)

# %% [markdown]
# The corollary and its warning stand: ZIN fails here. But it does not fail by dropping a cause, as
# the text that introduces Proposition 1 says. It fails by keeping every spurious feature.
# [Choosing Z](choosing-z.py) tries this with a trained $\rho$ of limited capacity.
#
# ## Other losses
#
# The second half of the paper's Theorem 3 calls both conditions necessary under a general loss.
# Our proofs of the two propositions used only that the loss is not negative, so we expect the same
# answers. We repeat both tests under squared loss.

# %%
squared = [
    analyse(model, loss="squared") for drawn in models.values() for model in drawn
]
leaky_squared = analyse(examples.leaky_z(), loss="squared")

# %% tags=["remove-input"]
found, repaired = (
    Evidence("zin/theorem-3/condition-2", squared),
    Evidence("beyond/flat-rival", squared),
)
both = len(breaking(found.covered, "Condition 1"))
report.claim(
    "zin/theorem-3/condition-2",
    statement="At large λ, Condition 2 is necessary under other losses too.",
    printed="If it fails, some mask beats the invariant one",
    measured=f"Under squared loss, {found}. Condition 1 fails too in {both:,} of them",
    criterion="That of Proposition 2, under squared loss",
    holds=found,
    decisive=enough and 0 < both < len(found.covered),
    erratum="erratum-second-condition",
)
report.claim(
    "zin/theorem-3/condition-1",
    statement="Condition 1 is necessary under other losses too.",
    printed="If it fails, some mask beats the invariant one",
    measured="With leaky Z and squared loss, the cause has penalty "
    f"{leaky_squared.checks['Condition 1'].constant:.6f}, and is the only winner for "
    f"λ > {float(leaky_squared.threshold):.6f}. For the repair, {repaired}",
    criterion="That of Proposition 1, under squared loss",
    holds=counterexample("zin/theorem-3/condition-1", leaky_squared),
    repair_holds=bool(repaired),
    erratum="erratum-first-condition",
)

# %% [markdown]
# For choosing among features, under the four assumptions, the two conditions together are sufficient.
# They are a sound guide to choosing $Z$. If a large $\lambda$ is to work, it *must* follow the changes
# in every spurious feature. It *should* say nothing more about the label once
# the causes are known, though a small leak need not be fatal.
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
pairs = list(itertools.product((0, 1), repeat=2))
from_x = seeing(lambda z, x1, x2, y: (z == (x1, x2)) * pooled[x1, x2, y], pairs)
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
# Let $Y$ and $Z$ be independent fair coins. $X_1$ agrees with $Y$ with probability $0.79$ or $0.81$,
# according to $Z$, and $X_2$ with probability $0.75$ for both. The chance that they both agree is
# $0.04$ below the product of theirs in the first environment, and $0.04$ above it in the second.
# Both conditions fail. Does some $\lambda$ still find $X_1$?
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
