"""Colored MNIST against its definition, and its protocol against the IRM authors' loop."""

import hashlib
from dataclasses import replace

import numpy as np
import plain_irm
import plain_zin
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from invlab.engine import Glorot
from invlab.problems.colored_mnist import ColoredMNIST, mnist
from invlab.search import sweep
from invlab.search.names import find_method

SMALL = Glorot((8, 8))


def flips(data):
    """Whether each row's label and colour were flipped, found by looking its image up."""
    pixels, digits = mnist()
    low = {image.tobytes(): digit < 5 for image, digit in zip(pixels, digits, strict=True)}
    shape = torch.tensor([low[image.tobytes()] for image in images(data)])
    return torch.stack([shape != data.y, data.x[:, 1].flatten(1).any(1) != data.y], 1).float()


def images(data):
    return (255 * data.x.sum(1)).round().byte().numpy()


def test_the_included_images_are_mnists_test_set():
    pixels, digits = mnist()
    assert np.bincount(digits).tolist() == [980, 1135, 1032, 1010, 982, 892, 958, 1028, 974, 1009]
    assert digits[:5].tolist() == [7, 2, 1, 0, 4]
    # Of the published file's even rows and columns.
    assert hashlib.sha256(pixels.tobytes()).hexdigest().startswith("2bf5e7c8480c95a0")


@pytest.mark.parametrize(
    ("twin", "expected"),
    [
        (False, [[0.25, 0.2], [0.25, 0.1], [0.25, 0.9]]),
        (True, [[0.2, 0.15], [0.3, 0.15], [0.9, 0.15]]),
    ],
)
def test_flip_rates(twin, expected):
    splits = ColoredMNIST(twin=twin).sample(3)
    train, env = flips(splits.train), splits.train.env
    found = [train[env == 0].mean(0), train[env == 1].mean(0), flips(splits.test).mean(0)]
    assert_close(torch.stack(found), torch.tensor(expected), atol=0.025, rtol=0)
    assert env.float().mean() == pytest.approx(0.5, abs=0.02)
    assert train.T.corrcoef()[0, 1].abs() < 0.035
    assert (splits.train.z[:, 0] - env).std() == pytest.approx(0.3, abs=0.01)


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), *[st.lists(st.floats(0, 1), min_size=2, max_size=3).map(tuple)] * 2)
def test_the_twins_have_the_same_pooled_rows(seed, label_flips, color_flips):
    rates = {"label_flips": label_flips, "color_flips": color_flips}
    one, other = (
        ColoredMNIST(twin=twin, samples=600 // len(own), **rates).sample(seed).train
        for twin, own in ((False, color_flips), (True, label_flips))
    )
    assert torch.equal(one.x, other.x)
    assert torch.equal(one.y, other.y)


def test_no_image_is_in_two_splits_and_fewer_rows_leave_the_test_rows_alone():
    splits = ColoredMNIST().sample(1)
    parts = (splits.train, splits.validation, splits.test)
    assert [len(part.y) for part in parts] == [8000, 500, 1500]
    assert len({image.tobytes() for part in parts for image in images(part)}) == 10_000
    fewer = ColoredMNIST(samples=100).sample(1)
    assert len(fewer.train.y) == 200
    assert torch.equal(fewer.test.x, splits.test.x)


def test_the_oracle_sees_only_what_is_invariant():
    problem = ColoredMNIST(samples=100)
    data, grey = problem.sample().test, problem.sample(oracle=True).test
    assert torch.equal(grey.x[:, 0], data.x.sum(1))
    assert not grey.x[:, 1].any()
    twin = replace(problem, twin=True)
    data, blurred = twin.sample().test, twin.sample(oracle=True).test
    assert len(blurred.x.flatten(1).unique(dim=0)) == 2
    assert torch.equal(blurred.x.flatten(2).any(2), data.x.flatten(2).any(2))


def test_the_published_irm_is_its_authors_step_for_step():
    problem = ColoredMNIST(samples=60)
    data, start = problem.sample().train, SMALL.initial(392, 1, 0)
    # Double precision, because Adam magnifies rounding in the weights of blank pixels.
    data = replace(data, x=data.x.double(), y=data.y.double())
    expected = plain_zin.network((392, 8, 8, 1), start.double())
    plain_irm.train(expected, data.x, data.y, data.env, **plain_irm.PUBLISHED)
    fit = find_method("irm", problem).fit(data, steps=problem.protocol.steps, model=SMALL)
    assert_close(fit.weights[:, 0], plain_zin.flat(expected), atol=1e-7, rtol=0)


@pytest.mark.filterwarnings("ignore::invlab.methods.CollapseWarning")
def test_it_is_a_problem_by_name():
    methods = ["erm", "irm", "eiil", "zin-gradient", "oracle"]
    options = {"search": "published", "seeds": 1, "cache": False, "progress": False}
    given = {"twin": "true", "label_flips": "0.1,0.2,0.3"}
    rows = sweep(
        "colored-mnist", methods, samples=50, settings=given, model=SMALL, steps=3, **options
    )
    assert rows["method"].tolist() == methods
    assert set(zip(rows["problem"], rows["n_envs"], strict=True)) == {("colored-mnist-twin", 3)}
    assert rows["lr"].tolist() == pytest.approx([plain_irm.PUBLISHED["lr"]] * 5)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"images": "all"}, "Choose from: included, full"),
        ({"color_flips": (0.1, 20)}, "color_flips must lie between 0 and 1"),
        ({"label_flips": 0.25}, "label_flips needs a rate for each environment"),
        ({"test_flip": -1}, "test_flip must lie"),
        ({"z_noise": float("nan")}, "z_noise must be"),
        ({"samples": 25_000}, "from 50 to 4,000 with the included images"),
    ],
)
def test_bad_settings_are_refused(given, message):
    with pytest.raises(ValueError, match=message):
        ColoredMNIST(**given)


def test_the_full_set_is_never_replaced_by_the_included_one():
    with pytest.raises(FileNotFoundError, match="Run: invlab data mnist"):
        ColoredMNIST(images="full").sample()
