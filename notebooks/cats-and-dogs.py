# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Cats and dogs (Figure 2, Table 2)
#
# Suppose that every training photo of a cat also shows a book, a carrot and an apple, and every
# photo of a dog a skateboard, a frisbee and an orange. At test time the objects change sides. Can a
# classifier learn the animal and ignore the objects, with no environment labels to help it?
#
# The unit-tests paper {cite:p}`debartolomeis2022` reports that AND-mask does better than ERM here.
# We rebuild the experiment, and find out what the mask really does in it.

# %% tags=["parameters"]
# fmt: off
photos: str = ""  # Folder of photos of two classes; empty for the built-in stand-in {path: true}
backbone: str = "microsoft/resnet-18"  # Hugging Face name of the network that reads the photos
backbone_folder: str = ""  # A saved Hugging Face model to use instead {path: true}
pixels: int = 160  # Side of the square to which a photo is resized {min: 32, max: 512}
n_train: int = 800  # Most images to train and validate on {min: 20, max: 20000, paper: 2000}
n_test: int = 400  # Most test images {min: 20, max: 10000, paper: 1000}
sizes: list[float] = [0.15, 0.2, 0.25, 0.33, 0.45]  # Widths of an object {min: 0.02, max: 1}
taus: list[float] = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8]  # Thresholds {min: 0.01, max: 1}
steps: int = 1000  # Full-batch gradient steps {min: 1, max: 100000}
resamples: int = 20  # Bootstrap samples behind each interval {min: 5, max: 1000, paper: 50}
# fmt: on

# %% [markdown]
# ## Figure 2: the images
#
# We need an album of images of two classes, and a pretrained network to read them. Photos cannot
# ship with this book, so unless you give it a folder of them, the chapter uses handwritten digits.

# %%
import numpy as np
import pandas as pd
import torch

from invlab import report
from invlab.problems.images.digits import digit_album, digit_backbone
from invlab.problems.images.features import extract, load_backbone
from invlab.problems.images.pets import pasted_features, read_album

sizes = sorted(set(report.as_list(sizes, float)))
taus = sorted(set(report.as_list(taus, float)))
if photos:
    album = read_album(photos, n_train, n_test, pixels)
    network = load_backbone(backbone, folder=backbone_folder)
else:
    album, network = digit_album(n_train, n_test), digit_backbone()

# %% tags=["remove-input"]
if photos:
    source = f"photos ({' and '.join(album.classes)}) at {pixels} pixels, read by {network.name}"
    report.note(f"Data: this run used {source}.")
    if album.unreadable:
        report.note(
            f"Unreadable files, left out: {len(album.unreadable)}. {', '.join(album.unreadable)}"
        )
else:
    source = "stand-in: handwritten digits with pasted objects"
    report.say(
        "**Data: this run used a stand-in, not cats and dogs.** The two classes are handwritten "
        f"digits, 0 to 4 and 5 to 9, read by {network.name}. We built it to show the mechanism, and "
        "it neither confirms nor refutes the paper. The "
        "[full-protocol results](../book/full-protocol.md) were recorded on real photos, and the "
        "[data page](../book/data.md) says how to run this chapter on them."
    )

# %% tags=["hide-input"]
import matplotlib.pyplot as plt
import seaborn as sns

report.setup()
budget = (
    f"{len(album.train):,} training, {len(album.validation):,} validation and "
    f"{len(album.test):,} test images; {steps:,} steps; {source}"
)
shown_size = sizes[len(sizes) // 2]
fig = plt.figure(figsize=(6.2, 2.4))
panels = zip(
    fig.subfigures(1, 2, wspace=0.06), (album.train, album.test), strict=True
)
for swapped, (panel, part) in enumerate(panels):
    panel.suptitle("Test: objects swapped" if swapped else "Training")
    for ax, photo in zip(panel.subplots(2, 3).T.flat, part, strict=False):
        ax.imshow(photo.with_objects(3, shown_size, swapped=bool(swapped)))
        ax.set(xticks=[], yticks=[], frame_on=False)
        if ax.get_subplotspec().is_first_col():
            ax.set_ylabel(album.classes[photo.label], parse_math=False)
report.figure(
    fig,
    "In training, the objects give the class away. At test time they point to the wrong class. "
    f"Here each is {shown_size:.0%} as wide as the image. Objects: Noto Color Emoji, © Google.",
    alt="Two rows of images, one for each class, with three small objects pasted on each image. "
    "The objects of the top row in training appear in the bottom row at test time.",
)

# %% [markdown]
# ## The mask is a feature filter
#
# Neither method trains on the pixels. The pretrained network, called the *backbone*, is frozen, and
# turns each image into a vector of features $x$. We standardise each feature to mean 0 and variance 1
# on the training images, and fit a linear classifier $f = w \cdot x + b$ with the logistic loss.
#
# AND-mask {cite:p}`parascandolo2020` updates a weight only where the environments agree on the sign
# of its gradient. This problem has no environments, so the paper makes each of the $n$ images an
# environment of its own. That is the method that we called [AND-mask per example](cows-and-camels.py).
# With $g_{ij}$ the gradient of image $i$'s loss in the weight $w_j$, that weight moves only if its
# *agreement* reaches the threshold:
#
# $$a_j = \Big\lvert \frac1n \sum_i \operatorname{sign} g_{ij} \Big\rvert \ge \tau .$$
#
# Each image pulls the score towards its own label, however well it is already classified. The
# *size* of that pull depends on the weights, but the mask looks only at its direction. So the mask
# never changes, and it has a simple meaning.
#
# ```{prf:proposition} Per-example agreement is one-feature accuracy
# :label: cats-and-dogs-filter
# :nonumber:
# Suppose that no $x_{ij}$ is zero. Let $A_j$ be the training accuracy of the rule "predict class 1
# if $x_j > 0$". For a linear classifier with the logistic loss, at every value of the weights,
#
# $$a_j = \lvert 2A_j - 1 \rvert .$$
#
# So AND-mask per example is ERM on just those features for which that rule, or its opposite, has a
# training accuracy of at least $(1+\tau)/2$.
# ```
#
# ```{admonition} Proof
# :class: dropdown
# Write the label as $\tilde y_i = 2y_i - 1$, which is $+1$ or $-1$. The loss on image $i$ is
# $\ln(1 + e^{-\tilde y_i f_i})$, so
#
# $$g_{ij} = -\frac{\tilde y_i\, x_{ij}}{1 + e^{\tilde y_i f_i}} .$$
#
# The denominator is positive, so $\operatorname{sign} g_{ij} = -\tilde y_i \operatorname{sign} x_{ij}$.
# This is $-1$ on the share $A_j$ of the images that the one-feature rule gets right, and $+1$ on the
# others. Its mean is therefore $1 - 2A_j$, which does not involve the weights.
#
# The method starts from zero weights. A weight with $a_j < \tau$ never leaves zero, and the others
# follow ERM's gradient with those weights held at zero. The bias is the weight of a constant
# feature. With balanced classes its agreement is 0, so for $\tau > 0$ it stays at zero too.
# ```
#
# Nothing in this statement mentions invariance. The mask keeps the features that are *strong on their
# own*. That will help if the backbone has a few strong features for the animal, and spreads the
# objects over many weak ones. ERM would add those weak features up, and the mask throws them away.
#
# ## The experiment
#
# We follow the paper in using plain gradient descent on all the images at once. Its step size needs
# no tuning, because the logistic loss has a known greatest curvature, $\lVert X \rVert_2^2 / 4n$, where
# $\lVert X \rVert_2$ is the largest singular value of the matrix of features. One over the curvature
# is the usual safe step. We train one model for each threshold, and one more with $\tau = 0$, which
# masks nothing and so is ERM.

# %%
from invlab.engine import GradientDescent
from invlab.methods import PerExampleANDMask


class MaskedDescent(PerExampleANDMask):
    optimizer = GradientDescent


def fit(train):
    curvature = float(torch.linalg.matrix_norm(train.x, 2)) ** 2 / (4 * len(train.x))
    lr = 1 / max(curvature, 0.25)  # The bias alone has a curvature of 1/4.
    return MaskedDescent(tau=[0, *taus], lr=lr).fit(train, steps=steps)


# %% [markdown]
# We score the models on three sets of images that they were not trained on. The *validation* images
# are a fifth of the training images, held out, with the objects placed as in training. The *shifted*
# images are those same ones, with the objects swapped. The *test* images are new, and have the
# objects swapped too.
#
# `condition` does the whole job for a given number and size of objects: it pastes them, runs the
# backbone, trains and scores. It remembers its results, because we shall ask for some of them twice.

# %%
from functools import cache


def accuracies(models, data):
    """A row for each τ, and a column for each set of images."""
    parts = ["validation", "shifted", "test"]
    errors = {part: models.error(getattr(data, part))[0] for part in parts}
    return 1 - pd.DataFrame(errors, index=pd.Index([0, *taus], name="tau"))


@cache
def condition(objects, size):
    data = pasted_features(album, network, objects, size)
    models = fit(data.train)
    return data, models, accuracies(models, data)


# %% [markdown]
# The paper does not say which photos it used, how large the objects were, or how $\tau$ was chosen.
# Its backbone is BiT-M-R152 {cite:p}`kolesnikov2020`, and our default for photos is the much smaller
# ResNet-18 {cite:p}`he2016`. We settle the open choices by two rules, neither of which reads a test
# image. We fixed them after a pilot on 800 of the photos, 300 of them test photos.
#
# **The size** of the objects decides how hard the problem is. We take the size at which ERM's accuracy
# on the shifted images is closest to the paper's 0.70. So ERM's accuracy is a calibration and not a
# finding: what we test is the gap between the two methods.

# %%
printed = report.printed("unit-tests-table-2").set_index(["objects", "method"])
printed = printed["accuracy"]

erm_shifted = {size: condition(3, size)[2].loc[0, "shifted"] for size in sizes}
size = min(sizes, key=lambda size: abs(erm_shifted[size] - printed[3, "erm"]))
data, models, by_tau = condition(3, size)
clean, clean_models, clean_by_tau = condition(0, size)

# %% [markdown]
# **The threshold** is the most accurate of the positive ones, with ties going to the larger. But
# accurate on which images? Anybody can choose on the validation images. A choice on the shifted
# images **has seen the shift**, so it shows what the method can do for someone who already has
# labelled data from after it. We report both. With ERM, that makes three *arms* of the experiment.


# %%
def chosen_taus(table):
    """For ERM, for τ from the validation images, and for τ from the shifted images."""
    positive = table.loc[taus[::-1]]  # The first of equally good rows wins.
    return [0, positive["validation"].idxmax(), positive["shifted"].idxmax()]


def test_accuracy(table):
    return table.loc[chosen_taus(table), "test"].to_numpy()


chosen = chosen_taus(by_tau)
plain, pasted = test_accuracy(clean_by_tau), test_accuracy(by_tau)

# %% [markdown]
# There is only one album, so we cannot draw new seeds to see how much of a result is luck. The
# *bootstrap* imitates new seeds: it draws as many images as there are, with replacement, and repeats
# the training, the choice of $\tau$ and the test. The spread of those repeats estimates the standard
# error, both of each arm's accuracy and of its gain on ERM.

# %%
from invlab.report.evidence import Estimate, judge

draws = map(data.resampled, range(resamples))
repeats = [accuracies(fit(draw.train), draw) for draw in draws]
again = np.array([test_accuracy(table) for table in repeats])


def estimate(value, repeated):
    return Estimate(value, repeated.std(ddof=1), resamples - 1)


level = [estimate(pasted[k], again[:, k]) for k in range(3)]
gain = [estimate(pasted[k] - pasted[0], again[:, k] - again[:, 0]) for k in range(3)]

# %% [markdown]
# ## Table 2: ERM against AND-mask per example

# %% tags=["hide-input"]
MASK = "and-mask-per-example"
arms = ["erm", MASK, MASK]
gains = ["–", *(f"{gain[arm]:+.3f}" for arm in (1, 2))]
ours = "ours" if photos else "stand-in"
lines = {
    "0 objects: paper": [f"{printed[0, m]:.2f}" for m in arms],
    f"0 objects: {ours}": [f"{value:.3f}" for value in plain],
    "3 objects: paper": [f"{printed[3, m]:.2f}" for m in arms],
    f"3 objects: {ours}": [f"{value:.3f}" for value in pasted],
    "Its τ": [f"{tau:g}" for tau in chosen],
    "Its gain on ERM": gains,
}
heads = pd.MultiIndex.from_arrays(
    [list(map(report.label, arms)), ["", "τ from validation", "τ from shifted"]]
)
report.table(
    pd.DataFrame(lines, index=heads).T,
    f"Test accuracy, beside Table 2 of the unit-tests paper. Objects are {size:.0%} as wide as the "
    "image, the size tried that brings ERM nearest the paper's value. The paper has one value for "
    "its AND-mask, which we repeat. The ± is a 95% interval, from repeating the training, the choice "
    "of τ and the test on bootstrap samples of the images.",
    budget=f"{budget}; {resamples} bootstrap samples",
    headline=True,
)
resampled = pd.concat(dict(enumerate(repeats)), names=["resample"]).reset_index()
report.download(
    resampled,
    "bootstrap",
    "The three accuracies with three objects, for each bootstrap sample and τ; τ = 0 is ERM.",
)

# %% [markdown]
# The paper makes two claims. The first is that without objects the mask does no harm. Both models are
# tested on the same images, so we compare them image by image.
#
# A criterion is met only if its whole interval is on the right side
# ([the general rule](../book/full-protocol.md#how-an-experiment-is-judged)). We chose the bounds after
# the pilot, and had seen a full run when we asked this of the intervals. The stand-in can meet or miss
# a criterion, but only 2,000 training photos and 1,000 test photos, or more, can decide one.

# %%
right = (clean_models.scores(clean.test.x)[:, 0] > 0) == clean.test.y.bool()
right = dict(zip([0, *taus], right.double().numpy(), strict=True))
erm, masked = (right[tau] for tau in chosen_taus(clean_by_tau)[:2])

change = Estimate.of(masked - erm)
accurate = judge([Estimate.of(erm), Estimate.of(masked)], low=0.9)
harmless = accurate & judge([change], -0.02, 0.02)

# %% tags=["remove-input"]
full = not photos or (
    len(album.train) + len(album.validation) >= 2000 and len(album.test) >= 1000
)
report.claim(
    "unit-tests/table-2/no-objects",
    statement="Without objects, ERM and AND-mask per example are equally accurate.",
    printed=f"ERM {printed[0, 'erm']:.2f}, AND-mask {printed[0, MASK]:.2f}",
    measured=f"ERM {plain[0]:.3f}, AND-mask per example {plain[1]:.3f}; difference {change:+.3f} "
    "over the test images",
    criterion="Both reach 0.90, and they differ by at most 0.02.",
    **vars(harmless.given(full)),
    stand_in=not photos,
    data=source,
)

# %% [markdown]
# The second claim is that with objects the mask helps. We ask for half of the printed gain. A gain
# alone would not be enough: ERM can do worse than guessing here, so a mask that removed *every*
# feature could beat it. We therefore also ask for an accuracy that is clear of one half.

# %%
helps = {arm: judge([gain[arm] - 0.05, level[arm] - 0.6], low=0) for arm in (1, 2)}

# %% tags=["remove-input"]
for arm, name, how in ((2, "shifted", "shifted"), (1, "validation", "unshifted")):
    report.claim(
        f"unit-tests/table-2/tau-{name}",
        statement=f"With three objects, AND-mask per example beats ERM, when τ is chosen on {how} data.",
        printed=f"ERM {printed[3, 'erm']:.2f}, AND-mask {printed[3, MASK]:.2f}; the choice of τ is not described",
        measured=f"ERM {pasted[0]:.3f}, AND-mask per example {pasted[arm]:.3f} at τ = {chosen[arm]:g}; "
        f"gain {gains[arm]}",
        criterion="The gain is at least 0.05 (half the printed one), "
        "and AND-mask per example reaches 0.60, clear of guessing.",
        **vars(helps[arm].given(full)),
        stand_in=not photos,
        data=source,
    )

# %% [markdown]
# ## The threshold
#
# Why might the two choices of $\tau$ differ? On the validation images the objects tell the truth, so a
# classifier loses nothing there by relying on them. Validation accuracy can show when a threshold has
# thrown away too much, but not when it has kept the objects. If validation picks a threshold that drops
# them, that is luck. We already have both accuracies for every threshold.

# %% tags=["hide-input"]
ink = {"validation": "0.35", "test": report.color(MASK)}
tidy = resampled.melt("tau", list(ink), "images", "accuracy")
fig, ax = plt.subplots(figsize=(6, 3.4))
look = {"x": "tau", "y": "accuracy", "hue": "images", "palette": ink, "ax": ax}
band = {"errorbar": ("pi", 90), "err_kws": {"alpha": 0.15, "linewidth": 0}}
sns.lineplot(tidy, **look, **band, linewidth=0, legend=False)
tidy = by_tau.reset_index().melt("tau", list(ink), "images", "accuracy")
sns.lineplot(tidy, **look, marker="o")
for arm, name, marker in ((1, "validation", "s"), (2, "shifted", "D")):
    ring = {"marker": marker, "s": 110, "fc": "none", "ec": "black", "zorder": 3}
    ax.scatter(chosen[arm], pasted[arm], label=f"τ from {name}", **ring)
ax.axhline(0.5, color="0.8", linewidth=0.8, zorder=0)
ax.set(xlabel="threshold τ", ylabel="accuracy")
ax.legend(loc="upper center", bbox_to_anchor=(0.45, -0.2), ncols=4, columnspacing=1)
report.figure(
    fig,
    f"Accuracy with three objects of width {size:.0%}; τ = 0 is ERM. The bands hold the middle 90% of "
    "the bootstrap samples. The grey line is guessing, which is what remains if τ masks every feature.",
    alt="Validation and test accuracy against the threshold, with the two chosen thresholds marked.",
    budget=f"{budget}; {resamples} bootstrap samples",
    headline=True,
)

# %% tags=["remove-input"]
cost = pasted[2] - pasted[1]
if chosen[1] == chosen[2]:
    outcome = "The two choices coincide in this run, but nothing guarantees that."
elif cost < 0.02:
    outcome = "In this run, not having seen the shift costs little or nothing, but nothing guarantees that."
else:
    outcome = f"In this run, not having seen the shift costs {cost:.2f} in accuracy."
report.say(
    f"The validation images chose $\\tau$ = {chosen[1]:g}, for a test accuracy of {pasted[1]:.2f}. The "
    f"shifted images chose {chosen[2]:g}, for {pasted[2]:.2f}. {outcome}"
)

# %% [markdown]
# ## The number and size of the objects
#
# The paper's table is one point in a space of possible experiments. We now change the number of
# objects, and then their size, and choose $\tau$ afresh each time.

# %%
settings = {(count, size) for count in range(4)} | {(3, width) for width in sizes}
varied = pd.DataFrame(
    {"objects": count, "width": width, "arm": arm, "accuracy": accuracy}
    for count, width in sorted(settings)
    for arm, accuracy in enumerate(test_accuracy(condition(count, width)[2]))
)

# %% tags=["hide-input"]
labels = ["ERM", *(f"{report.label(MASK)}, {how}" for _, how in heads[1:])]
named = varied.assign(arm=[labels[arm] for arm in varied["arm"]])
look = {"y": "accuracy", "hue": "arm", "style": "arm", "markers": ["s", "o", "D"]}
look |= {"palette": [report.color(m) for m in arms], "dashes": ["", (2, 2), ""]}
fig, (left, right) = plt.subplots(1, 2, figsize=(6, 3.7), sharey=True)
sns.lineplot(named[named["width"] == size], x="objects", **look, ax=left)
sns.lineplot(named[named["objects"] == 3], x="width", **look, legend=False, ax=right)
left.set(title=f"Width {size:g}", xlabel="objects on an image", xticks=range(4))
left.set(ylabel="test accuracy", ylim=(-0.03, 1.03))
right.set(title="Three objects", xlabel="width of an object")
for ax in (left, right):
    ax.axhline(0.5, color="0.8", linewidth=0.8, zorder=0)
fig.legend(*left.get_legend_handles_labels(), loc="outside lower center")
left.get_legend().remove()
ends = varied[varied["objects"] == 3].set_index(["width", "arm"])["accuracy"]
report.figure(
    fig,
    " ".join(
        f"At a width of {width:.0%}, ERM scores {ends[width, 0]:.2f}, and AND-mask per example "
        f"{ends[width, 2]:.2f} with τ from the shifted images."
        for width in sorted({sizes[0], sizes[-1]})
    )
    + " The grey line is guessing. A model well below it has learned the objects.",
    alt="Two line plots of test accuracy for the three arms: against the number of objects, and "
    "against their width.",
    budget=budget,
    headline=True,
)

# %% [markdown]
# ## Where it breaks
#
# By {prf:ref}`the proposition <cats-and-dogs-filter>`, we can see all that the mask sees by scoring
# each feature on its own. We turn each feature's rule so that it beats guessing in training, and then
# ask how it does on the test images, for the smallest objects and for the largest.


# %%
def one_feature_accuracy(part):
    """Of the rule "class 1 if the feature is positive", for each feature."""
    return ((part.x > 0) == part.y.bool()[:, None]).double().mean(0).numpy()


def features_alone(data):
    before, after = one_feature_accuracy(data.train), one_feature_accuracy(data.test)
    turned = np.where(before >= 0.5, after, 1 - after)
    return pd.DataFrame({"agreement": np.abs(2 * before - 1), "accuracy": turned})


alone = {
    width: features_alone(condition(3, width)[0]) for width in (sizes[0], sizes[-1])
}
strongest = {width: found.nlargest(20, "agreement") for width, found in alone.items()}
misled = {
    width: (found["accuracy"] < 0.5).mean() for width, found in strongest.items()
}

# %% [markdown]
# Below, each dot is a feature. One that follows the class keeps its accuracy when the objects are
# swapped, and lies on the rising line. One that follows the objects is reversed, and lies on the
# falling line. The mask sees only the horizontal axis, so all that it can do is to make a vertical
# cut, and keep what lies to the right.

# %% tags=["hide-input"]
fig, axes = plt.subplots(1, len(alone), figsize=(6, 3), sharey=True, squeeze=False)
for ax, (width, found) in zip(axes.flat, alone.items(), strict=True):
    ax.plot([1, 0, 1], [1, 0.5, 0], color="0.7", linewidth=0.8)
    sns.scatterplot(found, x="agreement", y="accuracy", s=10, alpha=0.6, lw=0, ax=ax)
    ax.set(title=f"Width {width:g}", xticks=[0, 0.5, 1])
    ax.set(xlabel="agreement in training", ylabel="test accuracy of one feature")
report.figure(
    fig,
    "Of the 20 features with the highest agreement, the share that is worse than guessing at test "
    "time is "
    + " and ".join(
        f"{s:.0%} at a width of {width:.0%}" for width, s in misled.items()
    )
    + ".",
    alt="Scatter plots, for the smallest and the largest objects, of each feature's test accuracy "
    "against its agreement in training.",
    budget=budget,
    headline=True,
)

# %% [markdown]
# A cut can help while the dots furthest to the right lie near the rising line. Whether they do is a
# property of the backbone and of the objects, and the training data cannot reveal it. There the objects
# and the class always go together, so "follow the class" and "follow the objects" fit equally well.
# This is a small case of the [impossibility result](impossibility.py) of the next part.
#
# ## Exercises
#
# ```{exercise}
# :label: ex-cats-and-dogs-1
# Check {prf:ref}`the proposition <cats-and-dogs-filter>` against the trained models. For each $\tau$,
# predict from the features' signs alone how many weights are not zero.
# ```

# %% tags=["solution"]
votes = (data.train.x.sign() * (2 * data.train.y - 1)[:, None]).sum(0).abs()
predicted = [int((votes >= tau * len(data.train.x) - 1e-3).sum()) for tau in taus]
trained = (models.weights[:, 1:] != 0).sum(0).tolist()
counts = {"Predicted": predicted, "Trained": trained}
report.table(
    pd.DataFrame(counts, index=[f"τ = {tau:g}" for tau in taus]),
    "Weights that are not zero.",
    budget=budget,
)
report.say(
    r"$n\,\lvert 2A_j-1\rvert$ is the difference between the numbers of right and wrong answers of "
    r"feature $j$. Its weight moves if that difference reaches $n\tau$."
)

# %% [markdown]
# ```{exercise}
# :label: ex-cats-and-dogs-2
# A backbone that ends in a ReLU gives features that are never negative. Show that without
# standardising them no agreement exceeds 1/2, if the classes are balanced. What is the agreement of
# a feature that is always positive, however well it separates the classes?
# ```

# %% tags=["solution"]
raw = extract((photo.load() for photo in album.train), len(album.train), network)
sign = (2 * clean.train.y - 1)[:, None]
as_read, standardised = (
    (x.sign() * sign).mean(0).abs().max()
    for x in (torch.from_numpy(raw), clean.train.x)
)
report.say(
    "Let $r_0$ and $r_1$ be the shares of each class in which the feature is positive. The zeros "
    r"cast no vote, so the agreement is $\lvert r_1-r_0\rvert/2\le 1/2$, and it is 0 for a feature "
    f"that is always positive. Without objects, the highest agreement here is {as_read:.2f} on "
    f"raw features and {standardised:.2f} on standardised ones. Unlike ERM with a bias, the mask "
    "depends on where a feature's zero is."
)

# %% [markdown]
# ```{exercise}
# :label: ex-cats-and-dogs-3
# The objects also hide part of the image. How much of ERM's loss is due to that? Train without
# objects, and test with them.
# ```

# %% tags=["solution"]
from sklearn.preprocessing import StandardScaler

covered = (photo.with_objects(3, size, swapped=True) for photo in album.test)
x = StandardScaler().fit(raw).transform(extract(covered, len(album.test), network))
cluttered = ((clean_models.scores(x)[0, 0] > 0) == data.test.y.bool()).double().mean()
report.say(
    f"Trained without objects, ERM scores {plain[0]:.2f} on plain test images and {cluttered:.2f} on "
    "those with objects. This model never learned the objects, so any fall between the two is the "
    f"cost of clutter. Trained with the objects, ERM scores {pasted[0]:.2f}. "
    + (
        "The further fall is the cost of learning them."
        if cluttered - pasted[0] > 2 * level[0].radius()
        else "This run does not show a further fall, from learning them, that is clear of the noise."
    )
)
