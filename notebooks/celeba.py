# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Smiles on CelebA (Table 5)
#
# CelebA {cite:p}`liu2015` is a collection of portraits, each annotated with 40 yes-or-no attributes.
# {cite:t}`lin2022` train a classifier for `Smiling` on a sample in which `Smiling` nearly always
# goes with the attribute `Male`, and test it where that link is weakened or reversed. ZIN is told
# neither `Male` nor the environments. It gets up to seven other attributes as its auxiliary
# information $Z$. Are those enough to find environments that expose the shortcut?

# %% tags=["parameters"]
# fmt: off
folder: str = ""  # Folder of CelebA; empty for the built-in stand-in {path: true}
backbone: str = "microsoft/resnet-18"  # Hugging Face name of the network that reads the faces
backbone_folder: str = ""  # A saved Hugging Face model to use instead {path: true}
pixels: int = 224  # Side of the square to which a face is resized {min: 32, max: 512}
n_train: int = 10000  # Training rows {min: 40, max: 60000, paper: 40000}
n_test: int = 4000  # Test rows {min: 40, max: 40000, paper: 20000}
warmup_steps: int = 800  # Steps before the penalty starts {min: 1, max: 100000, paper: 8000}
penalty_steps: int = 500  # Steps with the penalty {min: 1, max: 100000}
seeds: int = 2  # Random starts of each method {min: 2, max: 10, paper: 3}
# fmt: on

# %% [markdown]
# The data can come from a copy of CelebA, or from a stand-in that the library makes out of handwritten digits.

# %%
import warnings
from dataclasses import replace
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
import torch
from scipy.stats import binom

from invlab import report, sweep
from invlab.methods import ERM, IRM, CollapseWarning, GradientZIN, JointEIIL
from invlab.problems.benchmark import Given
from invlab.problems.images import celeba, digits
from invlab.problems.images.features import load_backbone
from invlab.report.evidence import Estimate, judge

report.setup()
# Some methods are meant to fail here, and the table will show it.
warnings.simplefilter("ignore", CollapseWarning)

# %% [markdown]
# Either way, each image becomes a row of features. We also draw a few of the stand-in's digits, to picture
# the split.

# %%
if folder:
    network = load_backbone(backbone, folder=backbone_folder)
    data = celeba.load_celeba(folder, network, n_train, n_test, pixels)
else:
    data = digits.digit_features(*digits.inked_digits(n_train, n_test))
train, test = data.train, data.test
sample, pictures = digits.inked_digits(40, 80)

# %% tags=["remove-input"]
if folder:
    source = f"the supplied CelebA folder at {pixels} pixels, read by {backbone_folder or backbone}"
    report.note(f"Data: this run used {source}.")
    if data.unreadable:
        report.note(
            f"Unreadable files, left out: {len(data.unreadable)}. {', '.join(data.unreadable)}"
        )
else:
    source = (
        "stand-in: handwritten digits in two inks; Table 5 was not checked on CelebA"
    )
    report.say(
        "**Data: this run used a stand-in, and we have not checked Table 5 on CelebA.** Its licence "
        "forbids redistribution, and we have no copy. If you have one, the "
        "[data page](../book/data.md) says how to run this chapter on it. Everything after the "
        "extraction of features is the same code."
    )
budget = (
    f"{len(train.x):,} training and {len(test.x):,} test rows of {train.dim} features; "
    f"{warmup_steps:,} + {penalty_steps:,} steps; {seeds} seeds; {source}"
)

# %% tags=["hide-input"]
fig, axes = plt.subplots(6, 2, figsize=(6.4, 2.7))
agreements = celeba.TRAIN_AGREEMENT + celeba.TEST_AGREEMENT
groups = sample.reset_index(drop=True).groupby(["test", "env"])
for row, ((tested, _), part), p in zip(axes, groups, agreements, strict=True):
    for label, ax in enumerate(row):
        here = pictures[part.index[part[celeba.TARGET] == label]]
        ax.imshow(np.hstack(np.pad(here, ((0, 0), (1, 1), (1, 1), (0, 0)))))
        ax.set(xticks=[], yticks=[])
    name = f"{'Test' if tested else 'Training'}, {p:g}"
    row[0].set_ylabel(name, rotation=0, ha="right", va="center")
axes[0, 0].set_title("Label 0 (mostly 0 to 4)")
axes[0, 1].set_title("Label 1 (mostly 5 to 9)")
report.figure(
    fig,
    "The biased split, drawn with the stand-in's digits: the value of the digit plays Smiling, and "
    "the ink plays Male. Each row is an environment, marked with the probability that the ink "
    "agrees with the label. In training, ink alone is right 90% of the time.",
    alt="Six rows of blue and orange digits. In the training rows, label 0 is almost always blue "
    "and label 1 orange. In the first two test rows the colours are reversed.",
)

# %% [markdown]
# ## The split, and what the attributes must know
#
# Call the label $Y$, and the spurious attribute $M$, for `Male`. An environment is a sample with balanced labels
# in which $M = Y$ with probability $p_\text{spu}$, its *agreement*. The paper does not give these
# numbers, so we take them from the authors' code: 0.999 and 0.8 in training, and 0.01, 0.2, 0.8 and
# 0.999 in the test. (That code keeps the labels only roughly balanced. Like it, we keep images
# apart but not people, so one person can appear in both training and test.)
#
# ZIN learns a partition $\rho(Z)$ of the training rows, and penalises a classifier that fits the
# parts differently. To expose $M$, it needs parts in which $M$ is not equally reliable. The
# paper's attributes are, in order, `Young`, `Blond_Hair`, `Eyeglasses`, `High_Cheekbones`,
# `Big_Nose`, `Bags_Under_Eyes` and `Chubby`. It gives ZIN the first one, the first four, or all seven. None of
# them was used to assign rows to environments, so why should they help?
#
# Think of an attribute that only hints at `Male`. It sorts the rows into mostly men and mostly women. But this sample's
# shortcut, "men smile and women do not", is as good among the men as among the women, so this split exposes nothing.
# A useful split has to collect the *exceptions*, such as smiling women, in one part. For that it needs a hint
# about the smile as well.
#
# ```{prf:proposition} The attributes must speak of both the label and the shortcut
# :label: celeba-both
# :nonumber:
# Let $Y$ be balanced, and let $\Pr(M = Y \mid Y) = \bar p$ for both labels. Suppose that $Z$ is
# independent of $Y$ given $M$, or independent of $M$ given $Y$. Then the agreement is $\bar p$ in
# every part of every partition $\rho(Z)$, hard or soft.
# ```
#
# ```{admonition} Proof
# :class: dropdown
# The joint law gives $\bar p/2$ to each pair with $M = Y$, and $(1-\bar p)/2$ to each of the others.
# It is symmetric in $M$ and $Y$, so $\Pr(M = Y \mid M) = \bar p$ too. If $Z$ is independent of $Y$
# given $M$, then
#
# $$
# \begin{aligned}
# &\Pr(M = Y \mid Z) \\
# &= \sum_m \Pr(m \mid Z) \Pr(Y = m \mid M = m) \\
# &= \sum_m \Pr(m \mid Z)\, \bar p = \bar p .
# \end{aligned}
# $$
#
# In the other case, exchange $M$ and $Y$. The agreement in a part is an average of
# $\Pr(M = Y \mid Z)$, weighted by each row's share in that part, and so it is $\bar p$. $\square$
# ```
#
# The paper's Table 5, shown below, fits this. With one attribute, ZIN is level with ERM. The jump comes with four, the first set
# to include `High_Cheekbones`, which a smile plausibly affects. That reading is a conjecture, which
# the last figure below can test on a copy of CelebA. It matters because the
# [identifiability theorems](identifiability.py) ask that $Z$ say nothing about $Y$ beyond what the
# invariant features say.
#
# ## Table 5: one, four and seven attributes

# %% tags=["remove-input"]
report.say(
    "On CelebA, the features are the pooled output of a frozen, pretrained network, by default "
    "ResNet-18 {cite:p}`he2016`. In the stand-in they are 15 principal components of a digit's shape, "
    f"and the colour of its ink. There, {digits.LABEL_NOISE:.0%} of the labels are wrong, which makes "
    "the ink a better guide than the shape in training. Each of its seven attributes is a copy of "
    f"the training environment that is wrong {digits.ATTRIBUTE_NOISE:.0%} of the time, so they are "
    "useful by construction."
)

# %% [markdown]
# `Given` turns any training and test rows into a problem for `sweep`. It measures the mean and the worst
# accuracy over the test environments, and we add two things. One is the accuracy in each of them. The other is
# for ZIN, which never sees $M$. We do, so we can measure the agreement inside each environment that it
# inferred:
#
# $$\frac{\sum_i \rho_k(z_i)\, [M_i = Y_i]}{\sum_i \rho_k(z_i)} .$$
#
# The bracket is 1 if the two are equal, and 0 otherwise. A sweep records any measure whose name starts with
# `test_`, although this one comes from the training rows.

# %%
known = data.split[~data.split["test"]]
agrees = torch.tensor(
    (known[celeba.TARGET] == known[celeba.SPURIOUS]).to_numpy(float)
)


class Faces(Given):
    def measures(self, fit, splits):
        found = super().measures(fit, splits)
        errors = self.test_errors(fit, splits)
        for p, error in zip(celeba.TEST_AGREEMENT, errors, strict=True):
            found[f"test_accuracy_{p}"] = 1 - error
        if hasattr(fit, "environments"):
            shares = fit.environments(splits.train.z).double() + 1e-12
            inside = shares @ agrees / shares.sum(2)  # (models, 2)
            found["test_agreement_low"] = inside.amin(1)
            found["test_agreement_high"] = inside.amax(1)
        return found


# %% [markdown]
# Every method trains the same network, with 16 hidden units, on the standardised features. The settings are those of the
# authors' code: full batches, a warm-up without the penalty, and then a short stage with it. (The
# paper's text describes mini-batches instead.)
#
# ERM sees the training rows as one pool. EIIL (joint) {cite:p}`creager2021` infers environments without $Z$, and
# ZIN (authors' code) infers them from $Z$; [an earlier chapter](time-and-space.py) explains both. IRM shows
# what knowing $M$ is worth: it gets the two true training environments, which were built from $M$. We name
# each problem after its row in the paper's table, where ZIN(4) means four attributes.

# %%
steps = warmup_steps + penalty_steps
warmup = warmup_steps / steps
run = partial(sweep, search="published", seeds=seeds, steps=steps, model="glorot:16")
attributes = {
    f"ZIN({count})": Faces(train=replace(train, z=train.z[:, :count]), test=test)
    for count in (1, 4, 7)
}
parts = [
    run({"ERM": Faces(train=train.pooled(), test=test)}, ERM(lr=0.005, decay=0.002)),
    run({"EIIL": Faces(train=train, test=test)}, JointEIIL(warmup=warmup)),
    run(attributes, GradientZIN(warmup=warmup)),
    run({"IRM": Faces(train=train, test=test)}, IRM(warmup=warmup)),
]
rows = pd.concat(parts, ignore_index=True)
scores = 100 * rows.assign(train=1 - rows.train_error).pivot(
    index="seed",
    columns="problem",
    values=["train", "test_accuracy", "test_worst_accuracy"],
)

# %% tags=["hide-input"]
printed = report.printed("zin-table-5").set_index("method")
methods = dict(zip(rows.problem, rows.method, strict=True))
names = {row: report.label(method) for row, method in methods.items()}
for count in (1, 4, 7):
    names[f"ZIN({count})"] += f", {count} attribute" + "s" * (count > 1)
lines = []
for row, name in names.items():
    own = scores.xs(row, axis=1, level="problem")
    lines.append(
        (name, [f"{own[s].mean():.1f} ±\xa0{own[s].std():.1f}" for s in own])
    )
    paper = printed.loc[row, ["train", "mean", "worst"]]
    lines.append(("(printed)", [f"{value:.1f}" for value in paper]))
index, cells = zip(*lines, strict=True)
report.table(
    pd.DataFrame(cells, index, ["Train", "Test mean", "Test worst"]),
    "Table 5: accuracy in per cent, with the paper's under each of our rows. Mean and worst are over "
    "the four test environments, and ± is the standard deviation over random starts on one split."
    + " The paper's rows are on other data: compare only their order."
    * (not folder),
    budget=budget,
    headline=True,
)
report.download(rows, "runs", "Every run of Table 5")

# %% [markdown]
# The paper draws three conclusions from its table. Each is a lead in worst accuracy, which we pair by seed. Its
# whole interval must clear a fixed bound
# ([the general rule](../book/full-protocol.md#how-an-experiment-is-judged)). Where the paper claims a large
# lead, the bound is 10 points, about half of the printed one. Where it claims only an order, the bound is a
# tenth of a point, so that a tie fails.
#
# In the boxes below, ± is that 95% interval, and not the standard deviation of the table.
# The stand-in can meet or miss a criterion, but only CelebA at the authors' sizes can decide one. We had seen
# the stand-in's results when we fixed the criteria.

# %%
worst = scores["test_worst_accuracy"]
comparisons = {
    "zin": ([("ZIN(7)", "ERM"), ("ZIN(7)", "EIIL")], 10),
    "attributes": ([("ZIN(4)", "ZIN(1)"), ("ZIN(7)", "ZIN(4)")], 0.1),
    "oracle": ([("IRM", other) for other in worst if other != "IRM"], 0.1),
}
leads, findings = {}, {}
for claim, (pairs, least) in comparisons.items():
    leads[claim] = {(a, b): Estimate.of(worst[a] - worst[b]) for a, b in pairs}
    findings[claim] = judge(leads[claim].values(), low=least)

# %% tags=["remove-input"]
full = (
    n_train >= 40_000
    and n_test >= 20_000
    and (warmup_steps, penalty_steps) == (8000, 500)
)
statements = {
    "zin": "With seven attributes, ZIN (authors' code) has a far better worst test accuracy than "
    "ERM and EIIL (joint).",
    "attributes": "The worst test accuracy of ZIN (authors' code) rises with the number of "
    "attributes.",
    "oracle": "IRM with the true environments has the best worst test accuracy.",
}
brief = {row: name.split(", ")[-1] for row, name in names.items()}
for claim, (pairs, least) in comparisons.items():
    over = {(a, b): f"{brief[a]} over {brief[b]}" for a, b in pairs}
    report.claim(
        f"zin/table-5/{claim}",
        statement=statements[claim],
        printed="; ".join(
            f"{over[a, b]} {printed.worst[a] - printed.worst[b]:+.1f}"
            for a, b in pairs
        ),
        measured="; ".join(
            f"{over[pair]} {leads[claim][pair]:+.1f}" for pair in pairs
        ),
        criterion=f"Each lead is at least {least} points.",
        **vars(findings[claim].given(full or not folder)),
        stand_in=not folder,
        data=source,
    )

# %% [markdown]
# ## How much does each method lean on the shortcut?
#
# The test environments differ only in their agreement. So the expected accuracy of any classifier
# is [a straight line](time-and-space.py#the-problem) in it. The slope measures how much the classifier leans on $M$, and
# the line of an invariant classifier is flat.

# %%
columns = {f"test_accuracy_{p}": p for p in celeba.TEST_AGREEMENT}
accuracies = 100 * rows.set_index("problem")[list(columns)].rename(columns=columns)
rise = (accuracies[0.999] - accuracies[0.01]).groupby("problem").mean()

# %% tags=["hide-input"]
long = accuracies.rename(index=names).reset_index()
long = long.melt("problem", var_name="agreement").astype({"agreement": float})
dashes = {names["ZIN(1)"]: (1, 1.5), names["ZIN(4)"]: (4, 2)}
fig, ax = plt.subplots(figsize=(6.2, 4))
sns.lineplot(
    long,
    x="agreement",
    y="value",
    hue="problem",
    style="problem",
    palette={names[row]: report.color(method) for row, method in methods.items()},
    dashes={name: dashes.get(name, "") for name in names.values()},
    errorbar=("pi", 100),
    ax=ax,
)
ax.set(xlabel="Agreement of the test environment", ylabel="Accuracy (%)")
ax.get_legend().remove()
fig.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=2)
report.figure(
    fig,
    f"From the lowest agreement to the highest, accuracy changes by {rise['ERM']:+.0f} points for "
    f"ERM, {rise['ZIN(7)']:+.0f} for ZIN (authors' code) with seven attributes, and "
    f"{rise['IRM']:+.0f} for IRM. A band runs from the worst seed to the best.",
    alt="Test accuracy against the agreement of the test environment, one line for each method.",
    budget=budget,
    headline=True,
)

# %% [markdown]
# ## What ZIN inferred
#
# Do the attributes escape {prf:ref}`the proposition <celeba-both>`? If they do, the two inferred
# environments differ in their agreement. We compare that gap with the one between the true environments.

# %%
inferred = rows[rows.method == "zin-gradient"].set_index("problem")
gaps = inferred.test_agreement_high - inferred.test_agreement_low
gaps = gaps.groupby("problem").mean()
true = [agrees[train.env == env].mean().item() for env in (0, 1)]

# %% tags=["hide-input"]
ends = inferred.reset_index().melt(
    ["problem", "seed"], ["test_agreement_low", "test_agreement_high"]
)
# Each seed gets a height of its own within its row.
place = ends.problem.map({row: i for i, row in enumerate(attributes)})
ends["height"] = place + np.linspace(-0.2, 0.2, seeds)[ends.seed]
style = {"marker": "o", "markersize": 5, "linewidth": 1}
fig, ax = plt.subplots(figsize=(6.2, 2.4))
segments = {"units": "height", "estimator": None, "color": GradientZIN.color}
sns.lineplot(ends, x="value", y="height", **segments, **style, ax=ax)
ax.plot(true, [3, 3], color=IRM.color, **style)
ax.axvline(agrees.mean(), color="0.7", linewidth=0.8, zorder=0)
ax.set_yticks(range(4), [*(brief[row] for row in attributes), "The truth"])
ax.set(xlabel="Agreement inside each environment", ylabel="", ylim=(3.5, -0.5))
report.figure(
    fig,
    f"The two environments of ZIN (authors' code) differ in agreement by {gaps['ZIN(1)']:.2f} with "
    f"one attribute, {gaps['ZIN(4)']:.2f} with four and {gaps['ZIN(7)']:.2f} with seven. The true "
    f"ones differ by {true[0] - true[1]:.2f}. Each segment joins one seed's two environments, and the grey line is the "
    "pooled agreement.",
    alt="Horizontal segments joining the agreements of the two inferred environments, for one, "
    "four and seven attributes, and for the true environments.",
    budget=budget,
    headline=True,
)

# %% [markdown]
# ## Where it breaks
#
# The penalty acts through that gap, so the method weakens as the gap closes. A user could not measure the
# gap, since that takes $M$. Nor can training accuracy point to the better method, because leaning on the
# shortcut raises it. Finally, the length of the penalised stage is one more setting that the training data cannot
# choose. Try another value of `penalty_steps`.
#
# ## Exercises
#
# ```{exercise}
# :label: ex-celeba-1
# In the stand-in, split the rows by a majority vote of the attributes, with a coin for ties. How far
# apart are the agreements of the two parts, with one, four and seven attributes?
# ```

# %% tags=["solution"]
wrong = digits.ATTRIBUTE_NOISE
spread = celeba.TRAIN_AGREEMENT[0] - celeba.TRAIN_AGREEMENT[1]
# The vote is right if fewer than half of the attributes are wrong, or by the coin.
right = [
    binom.cdf((count - 1) // 2, count, wrong) + binom.pmf(count / 2, count, wrong) / 2
    for count in (1, 4, 7)
]
apart = ", ".join(f"{(2 * v - 1) * spread:.2f}" for v in right)
report.say(
    "If the vote names the right environment with probability $v$, each part mixes the two true "
    f"environments in the ratio $v : 1-v$, and the gap is $(2v-1)\\times{spread:.3f}$. That gives "
    f"{apart}. On the stand-in, compare these with the gaps that ZIN found."
)

# %% [markdown]
# ```{exercise}
# :label: ex-celeba-2
# Check {prf:ref}`the proposition <celeba-both>`. Make an attribute that copies $M$, wrongly on a tenth of the rows,
# and one that copies $Y$ in the same way. Split the rows by each, and then by whether they are equal.
# ```

# %% tags=["solution"]
flips = np.random.default_rng(0).random((2, len(known))) < 0.1
hint_m, hint_y = known[[celeba.SPURIOUS, celeba.TARGET]].to_numpy(bool).T ^ flips
found = [
    " and ".join(f"{p:.2f}" for p in pd.Series(agrees.numpy()).groupby(part).mean())
    for part in (hint_m, hint_y, hint_m == hint_y)
]
report.say(
    f"The agreements are {found[0]} when we split by the copy of $M$, and {found[1]} by the copy of "
    "$Y$. By the proposition, any difference within those pairs is sampling error. Split by whether "
    f"the copies are equal, they are {found[2]}. Two attributes that are useless alone can be useful "
    "together."
)

# %% [markdown]
# ```{exercise}
# :label: ex-celeba-3
# A classifier has accuracy $A$ on rows with $M = Y$ and $B < A$ on the others. Recover $A$ and $B$
# from ERM's printed test mean and worst. What training accuracy do they predict?
# ```

# %% tags=["solution"]
levels = [np.mean(celeba.TEST_AGREEMENT), min(celeba.TEST_AGREEMENT)]
a, b = np.linalg.solve(
    [[p, 1 - p] for p in levels], printed.loc["ERM", ["mean", "worst"]].tolist()
)
pooled = np.mean(celeba.TRAIN_AGREEMENT)
report.say(
    r"At agreement $p$ the accuracy is $pA+(1-p)B$. The mean is its value at the mean agreement, and "
    f"the worst at the lowest. So $A$ = {a:.1f} and $B$ = {b:.1f}, which predict "
    f"{pooled * a + (1 - pooled) * b:.1f} on new rows like the training ones. The paper prints "
    f"{printed.loc['ERM', 'train']:.1f} on the training rows themselves, so its ERM row is "
    "consistent with the split that we took from the code."
)
