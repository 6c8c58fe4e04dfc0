# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # When a little more information is enough (Theorems 2 and 3)
#
# [Pooled data cannot reveal](impossibility.py) which features are invariant. But rows often come
# with something else: a time stamp, a place, a note on how they were collected. Call this the
# *auxiliary variable* $Z$. It need not name the environment. ZIN {cite:p}`lin2022` searches for a
# way to split the rows by $Z$, and penalises features whose relation to the label differs between
# the parts.
#
# When does that single out the invariant features? On a finite table of probabilities we can answer
# exactly, with no sampling noise. We will compute ZIN's objective by hand, then in torch, and then
# prove the paper's theorem. You need to know that conditional entropy is the least loss that any
# classifier can reach; [the primer](../book/notation.md#conditional-entropy) takes five minutes.

# %% tags=["parameters"]
# fmt: off
tables: int = 200  # Random models to test {min: 50, max: 20000, paper: 2000}
seed: int = 0  # Random seed {min: 0}
# fmt: on

# %%
from fractions import Fraction
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
import torch
from scipy.stats import bernoulli
from torch.nn.functional import softplus

from invlab import report
from invlab.report import diagrams, sliders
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

# %% [markdown]
# Our running example is world A of [Example 1](impossibility.py), with one change. The environment
# is now observed, as $Z$.

# %% tags=["hide-input"]
ax = diagrams.causal(
    {"$X_1$": (0, 0), "$Y$": (1, 0), "$X_2$": (2, 0), "$Z$": (2, 1)},
    [("$X_1$", "$Y$", "0.8")],
    changing=[("$Y$", "$X_2$", "0.7 or 0.9"), ("$Z$", "$X_2$")],
)
report.figure(
    ax.figure,
    "X₁ and Z are fair coins, and each number is the chance that a bit copies the one before it. Z does "
    "not change how the label follows from its cause, X₁. It does change how far the effect, X₂, can be "
    "trusted.",
    alt="X1 points to Y. Dashed arrows from Y and from Z point to X2.",
)

# %% [markdown]
# ## The objective
#
# Think of a game. We choose which features to use, and one predictor to serve all the rows. An
# adversary then splits the rows into groups, looking only at $Z$, and trains a *specialist* for
# each group on the same features. If the specialists beat our predictor, then the label must depend
# on those features differently in different groups, and we pay a penalty. If no split lets them,
# the features are invariant as far as $Z$ can tell.
#
# In symbols, our choice of features is a set $S$, called a *feature mask*. The predictor $f$ sees
# only $X_S$, and we hope to end with the invariant mask $S_\text{inv}$. The adversary's split is a
# *partition* $\rho$ into $K \ge 2$ *inferred environments*. It gives each value $z$ the shares
# $\rho_1(z), \dots, \rho_K(z) \ge 0$, which add up to 1. It is *hard* if every share is 0 or 1, and
# *soft* otherwise; allowing soft ones lets us use gradients. The risk of $f$, and the part of it
# that falls in environment $k$, are
#
# $$
# \begin{aligned}
# R(f) &= \mathbb{E}\big[\ell(f(X_S), Y)\big], \\
# R_k(f) &= \mathbb{E}\big[\rho_k(Z)\,\ell(f(X_S), Y)\big].
# \end{aligned}
# $$
#
# The specialist $f_k$ saves $R_k(f) - R_k(f_k)$ in its environment. The paper's equation (2), which we
# call *objective (2)* from here on, adds
# up those savings, and charges for them with a weight $\lambda$:
#
# $$
# \begin{aligned}
# L(S) = {}& \min_f \max_{\rho, f_1, \dots, f_K} \Big\{ R(f) \\
# & + \lambda \sum_{k=1}^K \big[R_k(f) - R_k(f_k)\big] \Big\}.
# \end{aligned}
# $$
#
# ZIN picks the mask with the lowest $L(S)$.
#
# The game is simpler than it looks. However the rows are split, our predictor's losses add up to
# $R(f)$, so our best $f$ does not depend on the adversary's move. Write $H(S)$ for the least risk
# with mask $S$, and $H(S \mid \rho)$ for the least total risk of the specialists. Under
# cross-entropy these are conditional entropies of $Y$, which we give in nats, and with no features
# $H(\emptyset) = H(Y)$. The *gain* of a partition is what the specialists save, and the *penalty*
# is the largest gain:
#
# $$
# P(S) = \max_\rho \big[H(S) - H(S \mid \rho)\big].
# $$
#
# ```{prf:lemma} Each mask is a straight line in λ
# :label: identifiability-line
# :nonumber:
#
# If every predictor is allowed, then $P(S) \ge 0$ and
#
# $$L(S) = H(S) + \lambda P(S).$$
#
# When $Z$ takes finitely many values, a hard partition attains $P(S)$.
# ```
#
# ```{admonition} Proof
# :class: dropdown
#
# The shares add up to 1, so $\sum_k R_k(f) = R(f)$ whatever $\rho$ is. The minimum and the maximum
# then act on separate terms, and maximising minus a risk is minimising that risk:
#
# $$
# \begin{aligned}
# L(S) = {}& (1 + \lambda) \min_f R(f) \\
# & - \lambda \min_\rho \sum_k \min_{f_k} R_k(f_k).
# \end{aligned}
# $$
#
# The first minimum is $H(S)$, and the second is the least $H(S \mid \rho)$, which gives the line.
# Specialists may copy $f$, so no gain is negative.
#
# For a fixed specialist, $R_k(f_k)$ is linear in the shares. A minimum of linear functions is
# concave, so $H(S \mid \rho)$ is concave in $\rho$. The shares of each $z$ range over a simplex,
# and a concave function on a product of simplices is least at a vertex. The vertices are the hard
# partitions. $\square$
# ```
#
# ### One penalty by hand
#
# In our example $Z$ has two values, so the only hard partition worth trying puts them apart. Write
#
# $$h(p) = -p \ln p - (1 - p) \ln(1 - p)$$
#
# for the least risk of a predictor that can be sure of the label with probability $p$.
#
# **The mask $\{X_2\}$.** Pooled, $X_2$ agrees with the label with probability $0.8$. The label is a
# fair coin, so on seeing $X_2$, the best shared predictor is $0.8$ sure that $Y = X_2$. The
# specialists know better. One is $0.7$ sure and the other $0.9$, and each serves half of the rows.
# Therefore
#
# $$
# \begin{aligned}
# H(\{X_2\}) &= h(0.8) = 0.5004, \\
# H(\{X_2\} \mid \rho) &= \tfrac12 h(0.7) + \tfrac12 h(0.9) \\
# &= 0.4680, \\
# P(\{X_2\}) &= 0.5004 - 0.4680 \\
# &= 0.0324 .
# \end{aligned}
# $$
#
# **The mask $\{X_1\}$.** Its least risk is $h(0.8)$ too. But both specialists are also $0.8$ sure,
# so they save nothing, and $P(\{X_1\}) = 0$. This is the difference between the two features that
# pooling had erased.
#
# By the lemma, the library's `analyse` needs no search to do this for every mask. It lists every
# hard partition.

# %%
model = examples.example_1()
example = analyse(model)

h = bernoulli.entropy
by_hand = h(0.8) - (h(0.7) + h(0.9)) / 2
assert np.isclose(example.scores["x2",].penalty, by_hand)

# %% tags=["hide-input"]
report.table(
    example.masks_table().drop(columns="best partition"),
    "The four masks of Example 1, with Z as the environment.",
    digits=4,
)

# %% [markdown]
# The rival to beat is the pair. Two noisy views of the label predict better than one, so with
# $\lambda = 0$, which is ERM, the pair wins. But its line rises and that of $X_1$ is flat. They
# cross at
#
# $$
# \lambda^* = \frac{H(\{X_1\}) - H(\{X_1, X_2\})}{P(\{X_1, X_2\})},
# $$
#
# and from there on ZIN chooses the cause alone. To see how this depends on the size of the change
# between the environments, let $p_\text{spu}$ be $0.8 - \Delta$ in one and $0.8 + \Delta$ in the
# other.


# %%
@cache
def shifted(shift):
    mean, shift = Fraction(4, 5), Fraction(str(shift))
    return analyse(examples.example_1(p_spu=(mean - shift, mean + shift)))


def objectives(lam, shift):
    scores = shifted(shift).scores
    return {mask_name(mask): s.risk + lam * s.penalty for mask, s in scores.items()}


# %% tags=["hide-input"]
def outcome(lam, shift):
    values, threshold = objectives(lam, shift), shifted(shift).threshold
    when = f"wins for λ > {threshold:.3f}" if threshold < np.inf else "never wins"
    return f"Lowest: {min(values, key=values.get)}. The invariant mask {when}."


sliders.explore(
    objectives,
    across=sliders.Axis("penalty weight λ", 0, 25, 0.25, initial=8),
    family=sliders.Axis("shift Δ", 0, 0.2, 0.02, initial=0.1),
    y_label="objective (nats)",
    y_range=(0.3, 1.0),
    remark=outcome,
    caption="ZIN's objective for the four masks of Example 1, which has Δ = 0.1. With any shift above "
    "zero, every mask that has the spurious x2 pays a penalty, so x1 alone wins once λ is large enough. "
    "The smaller the shift, the larger λ must be.",
    alt="Four straight lines against λ. Those for no feature and for x1 are flat; those for x2 and "
    "for both features rise.",
)

# %% [markdown]
# ### Objective (2) from scratch
#
# Real data have too many partitions to list, so in practice the game is played with gradients. Let
# us play it on the same example, where we know the answer. Our data are the 16 possible rows, each
# weighted by its probability. A predictor that sees at most two bits is just a table of four
# scores, and the mask decides which entry a row looks up.

# %%
z, x1, x2, y = torch.cartesian_prod(*[torch.arange(2)] * 4).T
probability = torch.tensor(model.table.astype(float)).flatten()
entries = {(): 0 * y, ("x1",): x1, ("x2",): x2, ("x1", "x2"): 2 * x1 + x2}


def loss(scores):
    """Each row's cross-entropy, times its probability."""
    return probability * softplus((1 - 2 * y) * scores)


# %% [markdown]
# Both sides follow the gradient of the same objective. The shared predictor goes down it, while the
# specialists and the partition go up. A softmax turns the partition's free numbers into shares.
# They start slightly apart, because two identical groups would have no reason to separate.


# %%
def play(entry, lam, k=2, steps=200):
    shared = torch.zeros(4, requires_grad=True)
    specialists = torch.zeros(k, 4, requires_grad=True)
    split = (0.1 * torch.randn(k, 2)).requires_grad_()
    adversary = {"params": [specialists, split], "maximize": True}
    optimizer = torch.optim.Adam([{"params": [shared]}, adversary], lr=0.1)
    for _ in range(steps):
        rho = split.softmax(0)  # Environments by values of z.
        ours, theirs = loss(shared[entry]), loss(specialists[:, entry])
        objective = ours.sum() + lam * (rho[:, z] * (ours - theirs)).sum()
        optimizer.zero_grad()
        objective.backward()
        optimizer.step()
    return objective.item(), rho[0].tolist()


# %% [markdown]
# The game knows nothing of entropy, of the lemma or of hard partitions. It should still end at the
# exact value for every mask. We take $\lambda = 10$.

# %%
torch.manual_seed(0)
played = {mask: play(entry, lam=10) for mask, entry in entries.items()}
for mask, (value, _) in played.items():
    assert abs(value - example.scores[mask].objective(10)) < 1e-3

# %% tags=["hide-input"]
games = {
    mask_name(mask): [value, example.scores[mask].objective(10), *shares]
    for mask, (value, shares) in played.items()
}
report.table(
    pd.DataFrame(games, index=["played", "exact", "ρ₁(0)", "ρ₁(1)"]).T,
    "The objective at λ = 10, and the share of each value of Z that the adversary puts in its first "
    "environment. Where the mask has x2, it finds the true environments. Elsewhere every partition "
    "gains nothing, and the shares mean nothing.",
    budget="200 steps",
    digits=4,
)

# %% [markdown]
# (zin-hypotheses)=
# ## Theorem 2: ZIN finds the invariant features
#
# In the example, three things went right. The invariant mask paid no penalty. Every mask with the
# spurious feature paid some. And dropping the cause made the predictions worse. The paper's
# hypotheses are what it takes to secure these three things in general. Two are *conditions* on our
# choice of $Z$.
#
# **Condition 1: $Z$ never makes an invariant feature look unstable.**
# : $P(\{j\}) = 0$ for each invariant feature $j$. This would fail if $Z$ gave away something about
#   the label that the feature does not.
#
# **Condition 2: $Z$ exposes every spurious feature.**
# : $P(\{j\}) \ge C$ for each spurious feature $j$, with some $C > 0$. This would fail if the
#   feature behaved in the same way at every value of $Z$.
#
# The conditions speak of one feature at a time, but ZIN compares sets of features. Four
# *assumptions* on the model bridge the gap, and they stand for all of the paper's later results.
#
# **Assumption 1: the predictors are rich enough.**
# : For every mask, some predictor is within $\epsilon$ of the least risk. The paper assumes this
#   for every $\epsilon > 0$; the proof uses it for just one.
#
# **Assumption 2: stable features stay stable together.**
# : A partition that gains nothing on $S$, and nothing on $T$, gains nothing on $S \cup T$.
#
# **Assumption 3: more features cannot hide an instability.**
# : A partition's gain on $S \cup T$ is at least $\delta$ times its gain on $S$, with some
#   $\delta > 0$.
#
# **Assumption 4: every feature adds something.**
# : Adding a feature to a mask that lacks it lowers $H$ by at least $\gamma$, with some
#   $\gamma > 0$.
#
# Two of these are [easy to misread](#erratum-assumptions). We read Assumption 1 as covering the
# specialists as well as the shared predictor, as the paper's equations (11) and (12) require. And
# Assumption 4 is about a feature and *all* the others, since the paper first removes any feature
# that the rest explain.
#
# ### First with perfect predictors
#
# Take $\epsilon = 0$, so that every mask is exactly its line $H(S) + \lambda P(S)$. A wrong mask
# either contains a spurious feature or is a proper subset of the causes. The proof finds the
# invariant mask's line, and then deals with each kind of rival.
#
# ```{prf:theorem} The case ε = 0
# :label: identifiability-perfect
# :nonumber:
#
# With every predictor allowed, and under Conditions 1 and 2 and Assumptions 2 to 4, the invariant
# mask has a strictly lower objective than every other mask whenever
#
# $$\lambda \ge \frac{H(Y)}{\delta C}.$$
# ```
#
# **Step 1: the invariant mask's line is flat.** By Condition 1, no partition gains anything on a
# single cause. Add the causes one at a time; by Assumption 2, no partition gains anything on all of
# them together. So at every $\lambda$,
#
# $$L(S_\text{inv}) = H(S_\text{inv}) < H(Y).$$
#
# The inequality is Assumption 4: the causes predict better than nothing does.
#
# **Step 2: a mask with a spurious feature pays too much.** By Condition 2, some partition gains at
# least $C$ on that feature alone. By Assumption 3, the same partition gains at least $\delta C$ on
# the whole mask. The mask may predict very well, but its risk cannot be below zero. So
#
# $$L(S) \ge \lambda \delta C \ge H(Y) > L(S_\text{inv}).$$
#
# **Step 3: a mask that only misses causes predicts too badly.** It cannot pay less than the
# invariant mask, which pays nothing. And by Assumption 4, putting the missing causes back would
# lower its risk by at least $\gamma$. So
#
# $$L(S) \ge H(S) \ge L(S_\text{inv}) + \gamma . \quad \square$$
#
# Each step used just one consequence of the hypotheses. We mark those weaker forms with a prime,
# and will see a model that meets them but not the paper's.
#
# **Condition 1′**
# : $P(S_\text{inv}) = 0$. This replaces Condition 1 and Assumption 2.
#
# **Assumption 3′**
# : $P(S) \ge \delta P(\{j\})$ whenever $S$ contains the spurious feature $j$.
#
# **Assumption 4′**
# : Dropping any one feature from $S_\text{inv}$ raises $H$ by at least $\gamma$.
#
# ### Then with imperfect ones
#
# A real network misses the least risk by some $\epsilon$. That blurs each line. The penalty is a
# difference of two risks, so its error is multiplied by $\lambda$, and the blur grows as $\lambda$
# does. Step 2 survives if the penalty $\delta C$ is well above the blur. But the margin $\gamma$ of
# Step 3 does not grow with $\lambda$, and a large enough weight drowns it. So there is now an upper
# limit too.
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
# \frac{H(Y) + 2\epsilon}{\delta C - 4\epsilon} \le \lambda \le \frac{\gamma}{4\epsilon} - \frac12 .
# $$
#
# Such a $\lambda$ exists if and only if
#
# $$
# \epsilon \le \frac{C\gamma\delta}{4\gamma + 2C\delta + 4H(Y)} .
# $$
# ```
#
# The paper's hypotheses imply the primed ones, so this contains its Theorem 2.
#
# ```{admonition} Proof
# :class: dropdown
#
# **The blur.** In the proof of {prf:ref}`the lemma <identifiability-line>`, Assumption 1 raises
# each of the two minima by between 0 and $\epsilon$. The first has the factor $1 + \lambda$, and
# the second $-\lambda$. So the objective $\hat L(S)$ that is attained differs from the exact line
# $L(S)$ by
#
# $$
# -\lambda\epsilon \le \hat L(S) - L(S) \le (1 + \lambda)\epsilon .
# $$
#
# At worst, the invariant mask is pushed up and its rival down. It is therefore enough to show that
# the exact line of every other mask lies more than $(1 + 2\lambda)\epsilon$ above that of
# $S_\text{inv}$. By Condition 1′ that line is the constant $H(S_\text{inv})$, and by Assumption 4′
# it is below $H(Y)$.
#
# **Masks with a spurious feature.** Condition 2 and Assumption 3′ give $P(S) \ge \delta C$, and
# $H(S) \ge 0$. So the gap is more than $\lambda\delta C - H(Y)$. The lower limit on $\lambda$
# rearranges to
#
# $$\lambda\delta C - H(Y) \ge 2(1 + 2\lambda)\epsilon .$$
#
# **Proper subsets of $S_\text{inv}$.** Such a mask lies inside $S_\text{inv}$ less one feature, and
# fewer features cannot lower the least risk. So its risk exceeds $H(S_\text{inv})$ by at least
# $\gamma$, and as $P(S) \ge 0$, so does its line. The upper limit rearranges to
#
# $$\gamma \ge 2(1 + 2\lambda)\epsilon .$$
#
# **The interval.** Add $1/2$ to both ends, and clear the denominators. The interval is not empty
# exactly when
#
# $$4\epsilon\,\big(H(Y) + \delta C/2\big) \le \gamma\,(\delta C - 4\epsilon),$$
#
# which rearranges to the bound on $\epsilon$. $\square$
# ```
#
# `analyse` also checks every hypothesis, and finds its best constant. Example 1 meets them all. Its
# $C$ is the penalty that we computed by hand.

# %%
checks = example.checks_table()
bounds = example.printed_guarantee  # H(Y), C, δ and γ, under the paper's hypotheses.
asked, _ = bounds.interval(epsilon=0)

# %% tags=["hide-input"]
report.table(
    checks,
    "The hypotheses on Example 1. The last column names the mask, or the step from one mask to a larger "
    "one, that sets the constant.",
)

# %% tags=["remove-input"]
report.say(
    f"With perfect predictors the theorem asks for $\\lambda \\ge {asked:.2f}$. The lines really cross at "
    f"$\\lambda^* = {example.threshold:.2f}$, so the theorem is cautious by a factor of "
    f"{asked / example.threshold:.1f}. The slack is in Step 2, which allows that a rival might predict "
    "perfectly, and that the causes might predict almost nothing."
)

# %% [markdown]
# ```{admonition} How the library can check every partition
# :class: dropdown
#
# Penalties, both conditions and Assumption 4 come from listing the hard partitions. The $\delta$
# shown is the best for hard partitions, which is all that the proof uses. Logarithms are taken in
# floating point, and differences below $10^{-12} H(Y)$ count as zero. But Assumptions 2 and 3 speak
# of every partition, and there are infinitely many soft ones. Linear algebra decides those.
#
# Take one environment's shares as a vector $r$, with an entry for each $z$. Its specialist gains
# nothing on $S$ exactly when the pooled predictor is still the best under those weights. For
# cross-entropy that means, at every $x_S$ and $y$,
#
# $$
# \begin{aligned}
# \sum_z r_z \big[& \Pr(z, x_S, y) \\
# & - \Pr(z, x_S) \Pr(y \mid x_S)\big] = 0 .
# \end{aligned}
# $$
#
# For squared loss, multiply by $y$ and sum over it. These equations are linear, $A_S\, r = 0$, and
# constant vectors solve them. So any solution $r$ gives a partition, $\tfrac12 \pm t r$ for a small
# $t$. Assumption 2 then says that
#
# $$\ker A_S \cap \ker A_T \subseteq \ker A_{S \cup T},$$
#
# and Assumption 3 needs $\ker A_T \subseteq \ker A_S$ for $S \subset T$. Both are comparisons of
# ranks.
#
# The second inclusion is also enough, if every value of $Z$ occurs with every possible $x$. The
# specialist's gain then lies between two positive multiples of
# $\lVert A_S\, r \rVert^2 / \lVert r \rVert_1$, so the ratio of the gains on $T$ and on $S$ stays
# away from zero. $\square$
# ```
#
# ### The bound on ε
#
# The paper gives the same interval for $\lambda$, in an equivalent form. The last remark of its
# Appendix A.2 adds that the interval contains a $\lambda$ whenever
#
# $$
# \epsilon < \frac{C\gamma\delta}{4\gamma + 2C\delta\, H(Y)} .
# $$
#
# This denominator has a product where ours has a sum. A penalty cannot exceed the label's entropy,
# so $\delta C \le H(Y)$. It follows that the printed bound is the larger one whenever $H(Y) < 3$,
# and so for every binary label, whichever valid constants we take. Between the two bounds the
# interval is empty. We trace both of its ends on Example 1.

# %%
epsilons = np.geomspace(bounds.epsilon / 20, bounds.printed_epsilon, 300)
lower, upper = np.transpose([bounds.interval(epsilon) for epsilon in epsilons])
remark = counterexample("zin/theorem-2/epsilon", example)
closes = [bounds.admits(factor * bounds.epsilon) for factor in (0.999, 1.001)]

# %% tags=["hide-input"]
fig, ax = plt.subplots(figsize=(6, 3.6))
ends = pd.DataFrame({"lower limit": lower, "upper limit": upper}, index=epsilons)
sns.lineplot(ends, ax=ax)
ax.fill_between(
    epsilons, lower, upper, lower <= upper, alpha=0.15, label="guaranteed"
)
ax.axhline(example.threshold, color="#777777", lw=1, label="exact threshold at ε = 0")
for value, text in (
    (bounds.epsilon, "corrected"),
    (bounds.printed_epsilon, "printed"),
):
    ax.axvline(value, color="k", ls=":", lw=1)
    ax.text(value / 1.04, 900, f"{text} bound\n{value:.6f}", ha="right", va="top")
ax.set(xscale="log", yscale="log", ylim=(3, 1000))
ax.set(xlabel="imperfection of the predictors, ε", ylabel="penalty weight λ")
ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
report.figure(
    fig,
    "Theorem 2's range of λ on Example 1. It closes at the corrected bound; between there and the "
    "printed bound, the lower limit is above the upper one.",
    alt="On logarithmic axes a falling upper limit crosses a rising lower limit at the corrected "
    "bound, well to the left of the printed bound.",
    headline=True,
)
halfway = bounds.printed_epsilon / 2
report.claim(
    remark.id,
    statement="Below the stated bound on ε, Theorem 2's interval contains a λ.",
    printed="ε < Cγδ / (4γ + 2Cδ·H(Y)), at the end of Appendix A.2",
    measured="On Example 1 the printed bound is {:.6f}, yet ε = {:.6f} asks for {:.2f} ≤ λ ≤ {:.2f}. "
    "The corrected bound is {:.6f}".format(
        bounds.printed_epsilon, halfway, *bounds.interval(halfway), bounds.epsilon
    ),
    criterion="The interval is not empty just below the printed bound. Repair: it closes within "
    "0.1% of Cγδ / (4γ + 2Cδ + 4H(Y))",
    holds=remark,
    repair_holds=closes == [True, False],
    erratum="erratum-epsilon",
)

# %% [markdown]
# Only that remark is wrong. Theorem 2 itself is true as printed, since an empty interval promises
# nothing, and Assumption 1 lets $\epsilon$ be as small as we like.
#
# ### A test on random models
#
# One example could be a lucky one. So we draw models with one or two binary causes, one or two
# effects and two to four environments, with every mechanism uniformly at random. The library lists
# each theorem's hypotheses once, in `STATEMENTS`. `Evidence` checks all of them on every model, and
# tests the conclusion only where they hold.
#
# The test is a harsh one. It takes $\epsilon$ at half its bound and $\lambda$ at each end of the
# interval, and lets the predictors' errors fall in the worst way: all against the invariant mask.
# That mask must still win.

# %%
models = [examples.random_model(rng) for _ in range(tables)]
second = Evidence("zin/theorem-2/identification", map(analyse, models))

# %% tags=["remove-input"]
wins = (
    "It wins in every random model that meets the hypotheses, at both ends of the interval and "
    "under the worst errors of size ε"
)
report.claim(
    second.id,
    statement="Under the hypotheses, and for λ in the interval, ZIN selects the invariant features.",
    printed="The invariant mask has the strictly lowest objective",
    measured=f"{second}. Example 1: λ* = {example.threshold:.6f}, against the theorem's {asked:.2f}",
    criterion=wins,
    holds=second,
    decisive=tables >= 200,
    erratum="erratum-assumptions",
)

# %% [markdown]
# ## Theorem 3: other losses
#
# Look back at the three steps. They never use a logarithm. They need only that the loss is not
# negative, and that $H$ is a least risk.
#
# ```{prf:theorem} Any loss will do
# :label: identifiability-losses
# :nonumber:
#
# *The first half of Theorem 3 of the ZIN paper.* {prf:ref}`Theorem 2 <identifiability-theorem>`
# holds for any non-negative loss, with $H$ the least risk under that loss, provided that $H(Y)$ is
# finite.
# ```
#
# Under squared loss the best prediction is the conditional mean, and $H(Y)$ is the label's
# variance. A bit that is 1 with probability $p$ has the variance $p(1 - p)$, which takes the place
# of $h(p)$. Our hand calculation becomes
#
# $$
# \begin{aligned}
# P(\{X_2\}) &= 0.16 - \tfrac12 (0.21 + 0.09) \\
# &= 0.01 .
# \end{aligned}
# $$
#
# With no logarithms, the library's answers are exact fractions. We repeat the test on the same
# random models. The theorem's second half, on necessity, is for [the next chapter](necessity.py).

# %%
squared = analyse(model, loss="squared")
third = Evidence(
    "zin/theorem-3/sufficiency", [analyse(m, loss="squared") for m in models]
)

# %% tags=["hide-input"]
fractions = {
    mask_name(mask): {"risk": str(score.risk), "penalty": str(score.penalty)}
    for mask, score in squared.scores.items()
}
report.table(
    pd.DataFrame(fractions).T,
    f"Example 1 under squared loss. The invariant mask wins for λ > {float(squared.threshold):.2f}; the "
    f"theorem asks for λ ≥ {squared.guarantee.interval(0)[0]:.2f}.",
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

# %% [markdown]
# The primed hypotheses promise success in more of these models than the paper's do, so we test them
# too. We also ask how close the theorem's $\lambda$ comes to the one that is really needed.

# %%
primed = Evidence("beyond/weaker-hypotheses", second.cases + third.cases)
weights = pd.DataFrame(
    {"loss": a.loss, "needed": a.threshold, "asked": a.guarantee.interval(0)[0]}
    for a in primed.covered
)
caution = weights.asked / weights.needed

# %% tags=["hide-input"]
fig, ax = plt.subplots(figsize=(5.5, 3.8))
ax.set(xscale="log", yscale="log")
sns.scatterplot(weights, x="needed", y="asked", hue="loss", style="loss", s=16, ax=ax)
ax.axline((1, 1), (10, 10), color="k", lw=1)
ax.set(xlabel="exact threshold λ*", ylabel="λ that the theorem asks for")
report.figure(
    fig,
    f"Each mark is a random model, and the line is equality. The theorem's λ is at least "
    f"{caution.min():.1f} times the exact threshold, and {caution.median():.0f} times at the median. It "
    "is a guarantee, and no guide for tuning.",
    alt="A scatter plot on logarithmic axes, with all the points above the diagonal.",
    budget=f"{tables:,} random models",
)
report.download(
    weights, "thresholds", "Both values of λ, for every random model and loss."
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
# The assumptions sound like facts about entropy, but none of them is. Each, as we read it, excludes
# some small model. Here is every model of this chapter and [the next](necessity.py). We check each
# against every hypothesis, under both losses.

# %%
cases = {
    "Example 1": model,
    "no shift": examples.example_1(p_spu=(0.8, 0.8)),
    "drifting label": examples.example_1(p_inv=(0.65, 0.95)),
    "leaky Z": examples.leaky_z(),
    "Z = Y": examples.label_as_z(model),
    "compensated child": examples.compensated_child(),
    "exclusive or": examples.recoded(),
    "two causes": examples.two_causes(),
    "no label noise": examples.example_1(p_inv=(1, 1)),
    "redundant cause": examples.redundant_cause(),
}
by_entropy = {name: analyse(case) for name, case in cases.items()}
by_squares = {name: analyse(case, loss="squared") for name, case in cases.items()}


# %% tags=["hide-input"]
def broken(analysis):
    failing = [k for k, check in analysis.checks.items() if not check.holds]
    return ", ".join(k[0] + k[-1] for k in failing if "′" not in k) or "none"


def fate(analysis):
    if analysis.threshold < np.inf:
        return f"wins for λ > {analysis.threshold:.2f}"
    return "ties" if analysis.invariant in analysis.regimes[-1].winners else "loses"


alike = all(broken(by_squares[name]) == broken(by_entropy[name]) for name in cases)
fates = {name: [broken(a), fate(a)] for name, a in by_entropy.items()}
report.table(
    pd.DataFrame(fates, index=["breaks", "invariant mask"]).T,
    "The assumptions (A) and conditions (C) that each model breaks, and the invariant mask's fate at "
    "large λ. Only a model with all four assumptions can count against the paper. Under squared "
    f"loss, {'the same' if alike else 'other'} hypotheses fail.",
    headline=True,
)

# %% [markdown]
# The first five models meet all four assumptions, and are the subject of the next chapter. The
# others show why the assumptions are there. In two of them, the environment changes how often a
# *cause* occurs.

# %% tags=["hide-input"]
fig, axes = plt.subplots(1, 2, figsize=(6.2, 2.2))
one, two, three, label, env = "$X_1$", "$X_2$", "$X_3$", "$Y$", "$Z$"
nodes = {one: (0, 0), label: (1, 0), two: (2, 0), env: (1, 1)}
changing = [(env, one), (env, two), (label, two)]
diagrams.causal(nodes, [(one, label)], changing=changing, ax=axes[0])
nodes = {one: (0, 0), label: (1, 0), three: (2, 0), two: (1, 1), env: (2, 1)}
changing = [(env, two), (env, three), (label, three)]
diagrams.causal(nodes, [(one, label), (two, label)], changing=changing, ax=axes[1])
axes[0].set_title("compensated child")
axes[1].set_title("two causes")
report.figure(
    fig,
    "Dashed arrows change with the environment Z. In both models, the label follows from its causes in "
    "the same way everywhere.",
    alt="On the left, Z points to the cause X1 and to the effect X2. On the right, X1 and X2 point to "
    "Y, and Z points to X2 and to the effect X3.",
)

# %% [markdown]
# **Assumption 2: shifts that cancel.** In the *compensated child*, the cause $X_1$ is 1 with
# probability $1/4$ or $3/4$, by environment, and $Y$ copies it with probability $0.9$. So the label
# is more common in the second environment. The effect $X_2$ changes too, by just enough to hide
# that. It is 1 with probability $1/21$ if $Y = 0$ and $4/9$ if $Y = 1$ in the first environment,
# and $5/9$ and $20/21$ in the second. These numbers make $\Pr(Y \mid X_2)$ the same in both. Each
# feature is stable alone, and the pair is not.
#
# For a case that needs no arithmetic, record Example 1 as $X_1$ and the *exclusive or*
# $X_1 \oplus X_2$. The second feature says nothing about $Y$ on its own, so it has no penalty. Yet
# the pair holds the same information as before, and pays the same penalty.
#
# **Assumption 3: a label without noise.** If $Y = X_1$ exactly, then a mask with $X_1$ has no risk,
# and leaves the specialists nothing to gain. Adding $X_1$ to $X_2$ makes the penalty vanish. [Cows
# and camels](cows-and-camels.py) is of this kind.
#
# **Assumption 3 again: causes whose distribution shifts.** A causal model keeps
# $\Pr(Y \mid \text{all causes})$ fixed, but not $\Pr(Y \mid \text{one cause})$. In *two causes*,
# $X_1$ is fair, $X_2$ is 1 with probability $1/5$ or $4/5$, and
#
# $$\Pr(Y = 1 \mid x) = (1 + 4x_1 + 4x_2)/10,$$
#
# with an effect $X_3$ as in Example 1. Alone, $X_1$ has a penalty, because $Z$ hints at the missing
# cause. Adding $X_2$ removes it. The paper's theorem does not cover this ordinary model, but the
# primed hypotheses do.
#
# **Assumption 4: a redundant cause.** Let $X_1$ and $X_2$ be fair bits, $X_3 = X_1 \oplus X_2$, and
#
# $$\Pr(Y = 1 \mid x) = (1 + x_1 + 2x_2 + 4x_3)/9,$$
#
# with an effect $X_4$ as before. Any two of the causes determine the third, so they do as well as
# all three, and the masks tie. The paper would remove one of them before it starts.
#
# **Assumption 1: too few predictors.** The table allows every predictor. Suppose instead that in
# Example 1 we and the specialists may use only four: the best pooled predictor for each mask. We
# score them in each environment.

# %%
within = 2 * model.table.astype(float)  # Pr(x1, x2, y | z)
losses = {}
for mask in example.scores:
    predictor = model.conditional("y", mask).astype(float)
    losses[mask_name(mask)] = -(within * np.log(predictor)).sum((1, 2, 3))

# %% tags=["hide-input"]
report.table(
    pd.DataFrame(losses, index=["environment 1", "environment 2"]).T,
    "The cross-entropy of the four pooled predictors in each environment.",
    digits=4,
)

# %% [markdown]
# A specialist may use the predictor of its mask, or of any mask inside it. In both environments,
# the mask's own is the best of those. So no specialist can do better, nothing pays a penalty, and
# ZIN keeps both features. If $H$ is taken within the class, this is a failure of Condition 2. If it
# is the true entropy, the specialists break Assumption 1. Either way the theorem does not apply. To
# expose a spurious feature, we need predictors that can follow its changes, as well as a good $Z$.
#
# ## Your own model
#
# Write the joint probability as a function of `z`, `y` and your features, and give it to
# `FiniteModel`. Variables are bits unless `values` says otherwise, and `agree(a, b, p)` is the
# probability of `a` when it copies `b` with probability `p`. Here an exposure causes a disease, and
# a symptom is recorded with a different reliability in each of three equally large clinics.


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
# A partition is listed as the group of each value of $Z$, so "0 1 1" sets the first clinic against
# the other two. Outside a notebook, `print(analysis)` gives both tables. A model can have up to 6
# features, 8 values of $Z$ and 4,096 cells.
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
whole, half, quarter = (shifted(shift).threshold for shift in (0.1, 0.05, 0.025))
report.say(
    f"It goes from {whole:.2f} to {half:.2f} to {quarter:.2f}, about four times larger each time. The "
    "pooled risks do not change, so only the penalty matters. Expand our hand calculation around "
    "$0.8$: the terms of first order in $\\Delta$ cancel between the two environments, which leaves "
    "about $-h''(0.8)\\,\\Delta^2/2$. The pair's penalty is quadratic for the same reason."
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


labels = {"y": [-2, -1, 1, 2]}
sizes = FiniteModel(spread, invariant=["x1"], spurious=["x2"], values=labels)
entropy, squares = (
    analyse(sizes, loss=name).checks["Condition 2"].constant
    for name in ("cross-entropy", "squared")
)
report.say(
    "Let the features carry information on the size of $Y$ and none on its sign. Then $C$ is "
    f"{entropy:.4f} under cross-entropy and {squares:g} under squared loss, which notices "
    "only changes in the conditional mean."
)
