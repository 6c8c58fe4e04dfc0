# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # When a little more information is enough
#
# [Pooled data cannot reveal](impossibility.py) which features are invariant. But rows often come
# with something else: a time stamp, a place, a note on how they were collected. Call this the
# *auxiliary variable* $Z$. ZIN {cite:p}`lin2022` uses it to split the rows into environments, and
# penalises features whose relation to the label differs between the parts.
#
# When does that single out the invariant features? On a finite table of probabilities we can answer
# exactly. Start with [Example 1](impossibility.py), where $X_1$ is invariant, $X_2$ is spurious, and
# $Z$ is now the environment. Each line below is one choice of features, a *mask*. Its height is the
# mask's risk plus $\lambda$ times its penalty, and ZIN takes the lowest.

# %% tags=["parameters"]
# fmt: off
tables: int = 200  # Random models to test {min: 50, max: 20000, paper: 2000}
seed: int = 0  # Random seed {min: 0}
# fmt: on

# %% tags=["hide-input"]
from fractions import Fraction
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from invlab import report
from invlab.report import sliders
from invlab.theory import (
    Evidence,
    FiniteModel,
    agree,
    analyse,
    counterexample,
    examples,
    mask_name,
)

report.setup()
rng = np.random.default_rng(seed)


# %% tags=["hide-input"]
@cache
def shifted(shift):
    mean, shift = Fraction(4, 5), Fraction(str(shift))
    return analyse(examples.example_1(p_spu=(mean - shift, mean + shift)))


def objectives(weight, shift):
    return {
        mask_name(m): score.objective(weight)
        for m, score in shifted(shift).scores.items()
    }


def outcome(weight, shift):
    values, threshold = objectives(weight, shift), shifted(shift).threshold
    when = f"wins for λ > {threshold:.3f}" if threshold < np.inf else "never wins"
    return f"Lowest: {min(values, key=values.get)}. The invariant mask {when}."


sliders.explore(
    objectives,
    across=sliders.Axis("penalty weight λ", 0, 25, 0.25, initial=8),
    family=sliders.Axis("shift s, with p_spu = 0.8 ± s", 0, 0.2, 0.02, initial=0.1),
    y_label="objective (nats)",
    y_range=(0.3, 1.0),
    remark=outcome,
    caption="ZIN's objective for the four feature masks of Example 1, which has s = 0.1. Every mask "
    "with the spurious x2 pays a penalty, so x1 alone wins once λ is large enough. The smaller the "
    "shift, the larger λ must be.",
    alt="Four straight lines against λ. Those for no feature and for x1 are flat; those for x2 and "
    "for both features rise.",
)

# %% [markdown]
# ## The objective
#
# A *feature mask* is a set $S$ of features to keep, so the feature map is $\Phi(x) = x_S$. The
# invariant mask is $S_\text{inv}$. A *partition* $\rho$ gives each value $z$ shares
# $\rho_1(z), \dots, \rho_K(z) \ge 0$ that add up to 1, one for each of $K \ge 2$ inferred
# environments. It is *hard* if every share is 0 or 1. A predictor $f$ has risk
# $R(f) = \mathbb{E}\,\ell(f(X_S), Y)$, of which $R_k(f) = \mathbb{E}\,\rho_k(Z)\,\ell(f(X_S), Y)$
# falls in environment $k$. The paper's objective (2) is
#
# $$
# \begin{aligned}
# L(S) = {}& \min_f \max_{\rho, f_1, \dots, f_K} R(f) \\
# & + \lambda \sum_{k=1}^K \big[R_k(f) - R_k(f_k)\big].
# \end{aligned}
# $$ (eq-identifiability-objective)
#
# An adversary picks the split, and then tries to beat the shared predictor $f$ with a specialist
# $f_k$ in each part. If it cannot, the features are invariant as far as $Z$ can tell.
#
# Write $H(S)$ for the least risk with mask $S$, and $H(S \mid \rho)$ for the least total risk of
# the specialists. Under cross-entropy these are conditional entropies of $Y$, which we give in nats,
# and $H(\emptyset) = H(Y)$. The *gain* of a partition is $H(S) - H(S \mid \rho)$, and the
# *penalty* $P(S)$ is the largest gain.
#
# ```{prf:lemma} Each mask is a straight line in λ
# :label: identifiability-line
# :nonumber:
#
# If every predictor is allowed, then $L(S) = H(S) + \lambda P(S)$, with $P(S) \ge 0$. When $Z$
# takes finitely many values, a hard partition attains $P(S)$.
# ```
#
# ```{admonition} Proof
# :class: dropdown
#
# The shares add up to 1, so $\sum_k R_k(f) = R(f)$ whatever $\rho$ is. The minimum and the maximum
# then act on separate terms:
#
# $$
# L(S) = (1 + \lambda) \min_f R(f) - \lambda \min_\rho \sum_k \min_{f_k} R_k(f_k).
# $$
#
# This is $(1 + \lambda) H(S) - \lambda \min_\rho H(S \mid \rho)$. Specialists may copy $f$, so no
# gain is negative. Each $\min_{f_k} R_k(f_k)$ is a minimum of functions linear in $\rho$, hence
# concave. A concave function on a product of simplices is least at a vertex, and the vertices are
# the hard partitions. $\square$
# ```
#
# So `analyse` needs no search: it lists every hard partition.

# %%
example = analyse(examples.example_1())

# %% tags=["hide-input"]
report.table(
    example.masks_table(),
    "Example 1 with Z as the environment. A partition lists the group of each value of Z.",
    digits=6,
)

# %% [markdown]
# The two single features predict equally well, as they must, but only $X_2$ pays a penalty. The
# rival to beat is the pair. Equating its line with that of $X_1$ gives the exact threshold,
#
# $$
# \lambda^* = \frac{H(\{X_1\}) - H(\{X_1, X_2\})}{P(\{X_1, X_2\})}.
# $$
#
# ## The theorem
#
# The paper has two *conditions* on $Z$, and four *assumptions* on the model that stand for all of
# its later results.
#
# | Hypothesis | In words | In symbols |
# |---|---|---|
# | Condition&nbsp;1 | $Z$ never makes an invariant feature look unstable | $P(\{j\}) = 0$ for each invariant $j$ |
# | Condition&nbsp;2 | $Z$ exposes every spurious feature | $P(\{j\}) \ge C > 0$ for each spurious $j$ |
# | Assumption&nbsp;1 | The predictors are rich enough | Some $f$ is within $\epsilon$ of the least risk |
# | Assumption&nbsp;2 | Stable features stay stable together | If $\rho$ gains nothing on $S$ or $T$, it gains nothing on $S \cup T$ |
# | Assumption&nbsp;3 | More features cannot hide an instability | The gain on $S \cup T$ is at least $\delta > 0$ times the gain on $S$ |
# | Assumption&nbsp;4 | Every feature adds something | $H(S) - H(S \cup \{j\}) \ge \gamma > 0$ for $j \notin S$ |
#
# Two of these are [easy to misread](#erratum-assumptions). We read Assumption 1 as covering
# the specialists as well as the shared predictor, as the paper's equations (11) and (12) require. And Assumption 4 is about a feature
# and *all* the others, since the paper first removes any feature that the rest explain.
#
# The proof needs less than the paper assumes. We mark the weaker forms with a prime. The paper's
# hypotheses imply them, so the theorem below contains its Theorem 2.
#
# | Hypothesis | What the proof uses |
# |---|---|
# | Condition&nbsp;1′ | $P(S_\text{inv}) = 0$, which replaces Condition 1 and Assumption 2 |
# | Assumption&nbsp;3′ | $P(S) \ge \delta P(\{j\})$ whenever $S$ contains the spurious feature $j$ |
# | Assumption&nbsp;4′ | Dropping any one feature from $S_\text{inv}$ raises $H$ by at least $\gamma$ |
#
# ```{prf:theorem} ZIN finds the invariant features
# :label: identifiability-theorem
# :nonumber:
#
# *Theorem 2 of the ZIN paper, under weaker hypotheses.*
# Under Conditions 1′ and 2 and Assumptions 1, 3′ and 4′, the invariant mask has a strictly lower
# objective than every other mask whenever $0 \le \epsilon < \delta C / 4$ and
#
# $$
# \frac{H(Y) + 2\epsilon}{\delta C - 4\epsilon} \;\le\; \lambda \;\le\; \frac{\gamma}{4\epsilon} - \frac12 .
# $$ (eq-identifiability-interval)
#
# Such a $\lambda$ exists if and only if
#
# $$
# \epsilon \le \frac{C\gamma\delta}{4\gamma + 2C\delta + 4H(Y)} .
# $$ (eq-identifiability-epsilon)
# ```
#
# A mask with a spurious feature pays at least $\lambda \delta C$ and can save at most $H(Y)$ in
# risk, so it loses when $\lambda$ is large. A mask that misses a cause loses $\gamma$ in risk. The
# upper limit arises because $\lambda$ also magnifies the predictors' imperfection $\epsilon$.
#
# ```{admonition} Proof
# :class: dropdown
#
# **Imperfect predictors.** In the proof of {prf:ref}`the lemma <identifiability-line>`, Assumption 1 raises
# each of the two minima by between 0 and $\epsilon$. So the objective $\hat L(S)$ that is attained
# satisfies
#
# $$
# -\lambda\epsilon \le \hat L(S) - H(S) - \lambda P(S) \le (1 + \lambda)\epsilon .
# $$
#
# It is therefore enough to show that the exact line of every other mask lies more than
# $(1 + 2\lambda)\epsilon$ above that of $S_\text{inv}$, which by Condition 1′ is the constant
# $H(S_\text{inv})$. By Assumption 4′, $H(S_\text{inv}) \le H(Y) - \gamma < H(Y)$.
#
# **Masks with a spurious feature.** Condition 2 and Assumption 3′ give $P(S) \ge \delta C$, and
# $H(S) \ge 0$. The gap is more than $\lambda\delta C - H(Y)$. The lower limit on $\lambda$ says
# that this is at least $2(1 + 2\lambda)\epsilon$.
#
# **Proper subsets of $S_\text{inv}$.** Such a mask lies inside $S_\text{inv}$ less one feature,
# and fewer features cannot lower the least risk. So $H(S) \ge H(S_\text{inv}) + \gamma$, and as
# $P(S) \ge 0$ the gap is at least $\gamma$. The upper limit says that
# $(1 + 2\lambda)\epsilon \le \gamma / 2$.
#
# **The interval.** Add $1/2$ to both ends. It is not empty exactly when
# $4\epsilon\,(H(Y) + \delta C/2) \le \gamma\,(\delta C - 4\epsilon)$, which rearranges to
# {eq}`eq-identifiability-epsilon`. $\square$
# ```
#
# Example 1 meets every hypothesis.

# %% tags=["hide-input"]
report.table(
    example.checks_table(),
    "The hypotheses on Example 1, each with its best constant.",
)

# %% tags=["remove-input"]
bounds, model = example.printed_guarantee, examples.example_1()
enough = bounds.interval(0)[0]
report.say(
    f"With perfect predictors the theorem asks for $\\lambda \\ge H(Y)/(\\delta C) = {enough:.2f}$. "
    f"The exact threshold is $\\lambda^* = {example.threshold:.6f}$, so the theorem is cautious by a "
    f"factor of {enough / example.threshold:.1f}.\n\n"
    "**What is exact here.** Penalties, both conditions and Assumption 4 come from enumeration. "
    "Assumptions 2 and 3 speak of every partition, the soft ones included, and linear algebra "
    "decides them (see below). The $\\delta$ shown is the best for hard partitions, which is all "
    "that the proof uses. Logarithms are taken in floating point, and differences below "
    "$10^{-12} H(Y)$ count as zero."
)

# %% [markdown]
# ```{admonition} Proof that finitely many steps check every soft partition
# :class: dropdown
#
# Take one environment's shares as a vector $r$, with an entry for each $z$. Its specialist gains
# nothing on $S$ exactly when the pooled predictor is still the best under those weights. For
# cross-entropy that means, at every $x_S$ and $y$,
#
# $$
# \sum_z r_z \big[\Pr(z, x_S, y) - \Pr(z, x_S) \Pr(y \mid x_S)\big] = 0 .
# $$
#
# For squared loss, multiply by $y$ and sum over it. These equations are linear, $A_S\, r = 0$, and
# constant vectors solve them. So any solution $r$ gives a partition, $\tfrac12 \pm t r$ for a small
# $t$. Assumption 2 then says that $\ker A_S \cap \ker A_T \subseteq \ker A_{S \cup T}$, and
# Assumption 3 needs $\ker A_T \subseteq \ker A_S$ for $S \subset T$. Both are comparisons of ranks.
#
# The second inclusion is also enough, if every value of $Z$ occurs with every possible $x$. The
# specialist's gain then lies between two positive multiples of
# $\lVert A_S\, r \rVert^2 / \lVert r \rVert_1$, so the ratio of the gains on $T$ and on $S$ stays
# away from zero. $\square$
# ```
#
# ## The bound on ε
#
# The paper gives the interval {eq}`eq-identifiability-interval` in an equivalent form. The last
# remark of its Appendix A.2 adds that it contains a $\lambda$ whenever
#
# $$
# \epsilon < \frac{C\gamma\delta}{4\gamma + 2C\delta\, H(Y)} .
# $$
#
# The denominator has a product where {eq}`eq-identifiability-epsilon` has a sum. Since
# $\delta C \le H(Y)$, the printed bound is the larger one whenever $H(Y) < 3$, and so for every
# binary label, whichever valid constants we take. Between the two bounds the interval is empty.

# %% tags=["hide-input"]
epsilons = np.geomspace(bounds.epsilon / 20, bounds.printed_epsilon, 300)
lower, upper = np.transpose([bounds.interval(e) for e in epsilons])
fig, ax = plt.subplots()
ax.loglog(epsilons, lower, label="lower limit")
ax.loglog(epsilons, upper, "--", label="upper limit")
ax.fill_between(
    epsilons, lower, upper, where=lower <= upper, alpha=0.15, label="guaranteed"
)
ax.axhline(example.threshold, color="#777777", lw=1, label="exact threshold at ε = 0")
for value, text in (
    (bounds.epsilon, "corrected bound"),
    (bounds.printed_epsilon, "printed bound"),
):
    ax.axvline(value, color="k", ls=":", lw=1)
    ax.text(value / 1.04, 900, f"{text}\n{value:.6f}", ha="right", va="top")
ax.set(
    xlabel="imperfection of the predictors, ε",
    ylabel="penalty weight λ",
    ylim=(3, 1000),
)
fig.legend(loc="outside upper center", ncols=4)
report.figure(
    fig,
    "Theorem 2's range of λ on Example 1. It closes at the corrected bound; between there and the "
    "printed bound, the lower limit is above the upper one.",
    alt="On logarithmic axes a falling upper limit crosses a rising lower limit at the corrected "
    "bound, well to the left of the printed bound.",
    headline=True,
)


# %% tags=["remove-input"]
halfway = bounds.printed_epsilon / 2
report.claim(
    "zin/theorem-2/epsilon",
    statement="Below the stated bound on ε, Theorem 2's interval contains a λ.",
    printed="ε < Cγδ / (4γ + 2Cδ·H(Y)), at the end of Appendix A.2",
    measured="On Example 1 the printed bound is {:.6f}, yet ε = {:.6f} asks for {:.2f} ≤ λ ≤ {:.2f}. "
    "The corrected bound is {:.6f}".format(
        bounds.printed_epsilon, halfway, *bounds.interval(halfway), bounds.epsilon
    ),
    criterion="The interval is not empty just below the printed bound. Repair: it closes within "
    "0.1% of Cγδ / (4γ + 2Cδ + 4H(Y))",
    holds=counterexample("zin/theorem-2/epsilon", example),
    repair_holds=bounds.admits(0.999 * bounds.epsilon)
    and not bounds.admits(1.001 * bounds.epsilon),
    erratum="erratum-epsilon",
)

# %% [markdown]
# Only that remark is wrong. Theorem 2 itself is true as printed, since an empty interval promises
# nothing, and Assumption 1 lets $\epsilon$ be as small as we like.
#
# ## Other losses
#
# The proof used only that the loss is not negative and that $H$ is a least risk.
#
# ```{prf:theorem} Any loss will do
# :label: identifiability-losses
# :nonumber:
#
# *The first half of Theorem 3 of the ZIN paper.*
# {prf:ref}`Theorem 2 <identifiability-theorem>` holds for any non-negative loss, with $H$ the least risk under
# that loss, provided that $H(Y)$ is finite.
# ```
#
# Under squared loss $H(Y)$ is the label's variance. There are no logarithms, so the answer is a
# fraction. The theorem's second half, on necessity, is for [the next chapter](necessity.py).

# %%
squared = analyse(examples.example_1(), loss="squared")

# %% tags=["hide-input"]
exact = squared.masks_table().assign(
    risk=[str(score.risk) for score in squared.scores.values()],
    penalty=[str(score.penalty) for score in squared.scores.values()],
)
report.table(
    exact,
    f"Example 1 under squared loss. The exact threshold is {squared.threshold}; the theorem asks "
    f"for λ ≥ {squared.guarantee.interval(0)[0]:.2f}.",
)

# %% [markdown]
# ## A test on random models
#
# We draw models with one or two binary causes, one or two effects and two to four environments,
# with every mechanism uniformly at random. Wherever the hypotheses hold, we take $\epsilon$ at half
# its bound and $\lambda$ at each end of the interval, and let the predictors' errors fall in the
# worst way: all against the invariant mask. It must still win.
#
# The library lists each theorem's hypotheses once, in `STATEMENTS`. `Evidence` checks all of them
# on every model, and tests the conclusion only where they hold.

# %%
models = [examples.random_model(rng) for _ in range(tables)]
results = {
    loss: [analyse(m, loss=loss) for m in models]
    for loss in ("cross-entropy", "squared")
}
second = Evidence("zin/theorem-2/identification", results["cross-entropy"])
third = Evidence("zin/theorem-3/sufficiency", results["squared"])
primed = Evidence("beyond/weaker-hypotheses", second.cases + third.cases)

# %% tags=["hide-input"]
fig, axes = plt.subplots(1, 2, sharex=True, sharey=True, figsize=(7, 3.3))
for ax, loss in zip(axes, results, strict=True):
    covered = [a for a in primed.covered if a.loss == loss]
    points = np.array([(a.threshold, a.guarantee.interval(0)[0]) for a in covered])
    ax.loglog(*points.T, ".", ms=4, alpha=0.5)
    ax.axline((1, 1), (10, 10), color="k", lw=1)
    ax.set(title=f"{loss} loss", xlabel="exact threshold λ*")
axes[0].set_ylabel("λ that the theorem asks for")
report.figure(
    fig,
    "Each dot is a random model. The theorem's λ is above the diagonal, so it is safe, and often "
    "far above, so it is no guide for tuning.",
    alt="Two scatter plots on logarithmic axes, with all the points above the diagonal.",
    budget=f"{tables:,} random models",
)

# %% tags=["remove-input"]
wins = (
    "It wins in every random model that meets the hypotheses, at both ends of the interval and "
    "under the worst errors of size ε"
)
report.claim(
    second.id,
    statement="Under the hypotheses, and for λ in the interval, ZIN selects the invariant features.",
    printed="The invariant mask has the strictly lowest objective",
    measured=f"{second}. Example 1: λ* = {example.threshold:.6f}, against the theorem's {enough:.2f}",
    criterion=wins,
    holds=second,
    decisive=tables >= 200,
    erratum="erratum-assumptions",
)
report.claim(
    third.id,
    statement="Theorem 2 carries over to other losses.",
    printed="The invariant mask has the strictly lowest objective, for λ in the same interval",
    measured=f"Under squared loss, {third}",
    criterion=wins,
    holds=third,
    decisive=tables >= 200,
)
report.claim(
    primed.id,
    statement="Theorems 2 and 3 hold under the weaker, primed hypotheses.",
    printed="The invariant mask has the strictly lowest objective",
    measured=f"Over both losses, {primed}. The paper's hypotheses cover "
    f"{len(second.covered + third.covered):,}",
    criterion=wins,
    holds=primed,
    decisive=tables >= 200,
)

# %% [markdown]
# ## What each hypothesis rules out
#
# None of the assumptions is a fact about entropy. Each, as we read it, excludes some small model. Here is every
# model of this chapter and [the next](necessity.py), against every hypothesis.

# %%
cases = {
    "Example 1": examples.example_1(),
    "no shift": examples.example_1(p_spu=(0.8, 0.8)),
    "drifting label": examples.example_1(p_inv=(0.65, 0.95)),
    "leaky Z": examples.leaky_z(),
    "Z = Y": examples.label_as_z(examples.example_1()),
    "compensated child": examples.compensated_child(),
    "exclusive or": examples.recoded(),
    "two causes": examples.two_causes(),
    "no label noise": examples.example_1(p_inv=(1, 1)),
    "redundant cause": examples.redundant_cause(),
}


# %% tags=["hide-input"]
def marks(analysis):
    return {
        name[0] + name[-1]: "✓" if check.holds else "✗"
        for name, check in analysis.checks.items()
        if "′" not in name
    }


def fate(analysis):
    if analysis.threshold < np.inf:
        return f"wins for λ > {analysis.threshold:.2f}"
    return "ties" if analysis.invariant in analysis.regimes[-1].winners else "loses"


analyses = {name: analyse(case) for name, case in cases.items()}
alike = all(
    marks(analyse(cases[name], loss="squared")) == marks(a)
    for name, a in analyses.items()
)
report.table(
    pd.DataFrame(
        {name: marks(a) | {"invariant mask": fate(a)} for name, a in analyses.items()}
    ).T,
    "Which assumptions (A) and conditions (C) hold in each model, and the invariant mask's fate at "
    "large λ. Only a model with all four assumptions can count against the paper. Under squared "
    f"loss the marks {'are the same' if alike else 'differ'}.",
    headline=True,
)

# %% [markdown]
# The first five models meet all four assumptions, and are the subject of the next chapter. The
# others show why the assumptions are there.
#
# **Assumption 2: shifts that cancel.** In the *compensated child*, the cause $X_1$ is 1 with
# probability $1/4$ or $3/4$, by environment, and $Y$ copies it with probability $0.9$. The effect
# $X_2$ is 1 with probability $1/21$ if $Y = 0$ and $4/9$ if $Y = 1$ in the first environment, and
# $5/9$ and $20/21$ in the second. These numbers make $\Pr(Y \mid X_2)$ the same in both. Each
# feature is stable alone, and the pair is not. For a case that needs no arithmetic, record
# Example 1 as $X_1$ and the *exclusive or* $X_1 \oplus X_2$. The second feature says nothing about
# $Y$ on its own, yet the pair pays the same penalty as before.
#
# **Assumption 3: a label without noise.** If $Y = X_1$ exactly, then adding $X_1$ to $X_2$ leaves
# no risk to gain, and the penalty vanishes. [Cows and camels](cows-and-camels.py) is of this kind.
#
# **Assumption 3 again: causes whose distribution shifts.** A causal model keeps
# $\Pr(Y \mid \text{all causes})$ fixed, but not $\Pr(Y \mid \text{one cause})$. In *two causes*,
# $X_1$ is fair, $X_2$ is 1 with probability $1/5$ or $4/5$, and
# $\Pr(Y = 1 \mid x) = (1 + 4x_1 + 4x_2)/10$, with an effect $X_3$ as in Example 1. Alone, $X_1$ has
# a penalty, and adding $X_2$ removes it. The paper says nothing about this ordinary model. The
# primed hypotheses cover it.
#
# **Assumption 4: a redundant cause.** Let $X_1, X_2$ be fair bits, $X_3 = X_1 \oplus X_2$, and
# $\Pr(Y = 1 \mid x) = (1 + x_1 + 2x_2 + 4x_3)/9$, with an effect $X_4$ as before. Any two of the
# causes do as well as all three. The paper would remove one of them before it starts.
#
# **Assumption 1: too few predictors.** The table allows every predictor. Suppose instead that
# Example 1 has only the four best pooled predictors, one for each mask.

# %% tags=["hide-input"]
within = 2 * model.table.astype(float)
losses = pd.DataFrame(
    {
        mask_name(mask): -(
            within * np.log(model.conditional("y", mask).astype(float))
        ).sum((1, 2, 3))
        for mask in example.scores
    },
    index=["environment 1", "environment 2"],
)
report.table(
    losses,
    "The cross-entropy of the four pooled predictors in each environment.",
    digits=4,
)

# %% [markdown]
# In both environments, each mask's pooled predictor beats those of the masks inside it. No
# specialist can do better, so nothing pays a penalty and ZIN keeps both features. If $H$ is taken
# within the class, this is a failure of Condition 2. If it is the true entropy, the specialists break
# Assumption 1. Either way the theorem does not apply. To expose a spurious
# feature, we need predictors that can follow its changes, as well as a good $Z$.

# %% [markdown]
# ## Your own model
#
# Import `FiniteModel`, `agree` and `analyse` from `invlab.theory`, and write the joint probability
# as a function of `z`, `y` and your features. Variables are bits unless
# `values` says otherwise, and `agree(a, b, p)` is the probability of `a` when it copies `b` with
# probability `p`. Here a symptom is recorded with a different reliability in each of three clinics.


# %%
def clinics(z, exposure, y, symptom):
    return (
        agree(exposure, 1, 0.3)
        * agree(y, exposure, 0.85)
        * agree(symptom, y, [0.6, 0.9, 0.95][z])
        / 3
    )


mine = FiniteModel(
    clinics, invariant=["exposure"], spurious=["symptom"], values={"z": range(3)}
)
analysis = analyse(mine, loss="cross-entropy", k=2)
report.table(analysis.masks_table(), "The masks of the three-clinic model.", digits=4)
report.table(analysis.checks_table(), "Its hypotheses.")

# %% [markdown]
# Outside a notebook, `print(analysis)` gives both tables. A model can have up to 6 features, 8
# values of $Z$ and 4,096 cells.
#
# All of this concerns whole populations and feature masks. With a finite sample and a different $z$
# in every row, an unrestricted $\rho$ could memorise the labels; only its small capacity prevents
# that. [Time and space](time-and-space.py) trains ZIN on samples.
#
# ## Exercises
#
# ```{exercise}
# :label: ex-identifiability-1
#
# In the three-clinic model, what does a third inferred environment buy? Can a fourth add more?
# ```

# %% tags=["solution"]
two, three, four = (analyse(mine, k=k).threshold for k in (2, 3, 4))
report.say(
    f"The threshold is {two:.3f} with $K = 2$, {three:.3f} with $K = 3$ and {four:.3f} with "
    "$K = 4$. Two environments already separate the unreliable clinic from the others, which is "
    "most of the gain. With three, $\\rho$ reveals all of $Z$, and nothing is left to add."
)

# %% [markdown]
# ```{exercise}
# :label: ex-identifiability-2
#
# Halve the shift in Example 1, from $0.8 \pm 0.1$ to $0.8 \pm 0.05$, and halve it again. How does
# the exact threshold grow, and why?
# ```

# %% tags=["solution"]
thresholds = [shifted(shift).threshold for shift in (0.1, 0.05, 0.025)]
report.say(
    "It goes from {:.2f} to {:.2f} to {:.2f}, about four times larger each time. ".format(
        *thresholds
    )
    + "The pooled risks do not change. The penalty is a divergence between nearby laws, so it is "
    "quadratic in the shift."
)

# %% [markdown]
# ```{exercise}
# :label: ex-identifiability-3
#
# Build a model in which cross-entropy exposes the spurious feature and squared loss does not.
# ```


# %% tags=["solution"]
def spread(z, x1, y, x2):
    # y is symmetric about 0 whatever we condition on; x2 reports on its size.
    size = abs(y) - 1
    return agree(size, x1, 0.8) * agree(x2, size, [0.7, 0.9][z]) / 8


sizes = FiniteModel(
    spread, invariant=["x1"], spurious=["x2"], values={"y": [-2, -1, 1, 2]}
)
exposure = [
    analyse(sizes, loss=loss).checks["Condition 2"].constant for loss in results
]
report.say(
    "Let the features carry information on the size of $Y$ and none on its sign. Then $C$ is "
    f"{exposure[0]:.4f} under cross-entropy and {exposure[1]:g} under squared loss, which notices "
    "only changes in the conditional mean."
)
