"""Colored MNIST (Arjovsky et al., 2019), and the twin that the ZIN authors' code calls MCOLOR.

The source and licence of the included images are in mnist/README.md.
"""

import gzip
from numbers import Integral
from pathlib import Path

import numpy as np
import torch

from invlab.engine import Dataset, Glorot
from invlab.engine.isolation import isolated
from invlab.folders import data_folder
from invlab.problems.benchmark import Benchmark, Protocol, Splits

_INCLUDED = Path(__file__).with_name("mnist")
# How many training and test images each set has. The others are for validation.
_SIZES = {"included": (8_000, 1_500), "full": (50_000, 10_000)}


class ColoredMNIST(Benchmark):
    """Say whether a digit is below 5. The label is sometimes flipped, and the colour copies it.

    A row is an image (2, 14, 14) with the digit in one of its two channels. In Colored MNIST the
    colour's flip rate differs between environments, and in the twin the label's does. The other
    rate is the mean of those given. So for one seed, both have the very same training images and
    labels, and differ only in `env` and `z`.

    The Oracle sees only what is invariant: the digit without its colour, or in the twin the
    colour without its digit.

    Args:
        twin: Whether the colour is the invariant feature, and the digit the spurious one.
        label_flips: For each environment of the twin, how often the label is flipped.
        color_flips: For each environment of Colored MNIST, how often the colour is not the label.
        test_flip: The rate that differs between environments, in the test environment.
        samples: The mean number of rows in a training environment. By default, all the images.
        z_noise: z is the environment's number, plus normal noise with this standard deviation.
        images: "included" is MNIST's test set, which each seed splits into 8,000 images for
            training, 500 for validation and 1,500 for testing. "full" needs `invlab data mnist`.
            It is the authors' split of MNIST's training set into 50,000 and 10,000 for testing,
            with the included images for validation.
    """

    name = "colored-mnist"
    has_oracle = True
    # The authors' settings for IRM. Their L2 term c·‖w‖² is a decay of 2c.
    protocol = Protocol(
        steps=501,
        model=Glorot((390, 390)),
        settings={
            "*": {"lr": 0.0004898536566546834, "decay": 2 * 0.00110794568},
            **{
                name: {"convention": "irm", "lam": 91257.18613115903, "warmup": 190 / 501}
                | {"centred": True, "partition_lr": 0.02}  # Ours, for ρ.
                for name in ("irm", "eiil", "eiil-joint", "zin-gradient")
            },
        },
        pooled=("erm", "oracle"),
    )

    twin: bool = False
    label_flips: tuple[float, ...] = (0.2, 0.3)
    color_flips: tuple[float, ...] = (0.2, 0.1)
    test_flip: float = 0.9
    samples: int | None = None
    z_noise: float = 0.3
    images: str = "included"

    def __post_init__(self) -> None:
        if self.images not in _SIZES:
            raise ValueError(f"No images {self.images!r}. Choose from: {', '.join(_SIZES)}.")
        for name in ("label_flips", "color_flips", "test_flip"):
            rates = np.array(getattr(self, name), float)
            if name != "test_flip" and not (rates.ndim == 1 and rates.size):
                raise ValueError(f"{name} needs a rate for each environment, as in (0.2, 0.1).")
            if not ((rates >= 0) & (rates <= 1)).all():
                raise ValueError(f"{name} must lie between 0 and 1, not {getattr(self, name)}.")
        if not 0 <= self.z_noise < np.inf:
            raise ValueError(f"z_noise must be a finite number from 0, not {self.z_noise}.")
        most = _SIZES[self.images][0] // len(self._changing)
        if self.samples is not None and not (
            isinstance(self.samples, Integral) and 50 <= int(self.samples) <= most
        ):
            raise ValueError(
                f"samples must be a whole number from 50 to {most:,} with the {self.images} "
                f"images, not {self.samples!r}."
            )

    @property
    def label(self) -> str:
        return f"{self.name}-twin" if self.twin else self.name

    @isolated()
    def sample(self, seed: int = 0, *, oracle: bool = False) -> Splits:
        """The seed chooses the images, the flips, the environments and the noise in z."""
        pixels, digits = mnist()
        # A stream for each part, so that the number of training rows changes no other part.
        order, *streams = np.random.default_rng(seed).spawn(4)
        train, test = _SIZES[self.images]
        if self.images == "full":
            pixels, digits = map(np.concatenate, zip(mnist("full"), (pixels, digits), strict=True))
            rows = np.append(order.permutation(train), np.arange(train, len(digits)))
        else:
            rows = order.permutation(len(digits))
        used = train if self.samples is None else self.samples * len(self._changing)
        parts = (rows[:used], rows[train + test :], rows[train : train + test])
        rates = (self._changing, self._changing, (self.test_flip,))
        data = [
            self._colored(pixels[part], digits[part], np.array(changing), rng, oracle)
            for part, changing, rng in zip(parts, rates, streams, strict=True)
        ]
        return Splits(data[0], data[1], data[2])

    @property
    def _changing(self) -> tuple[float, ...]:
        return self.label_flips if self.twin else self.color_flips

    def _colored(
        self,
        pixels: np.ndarray,
        digits: np.ndarray,
        changing: np.ndarray,
        rng: np.random.Generator,
        oracle: bool,
    ) -> Dataset:
        n, moving = len(digits), 0 if self.twin else 1
        pooled = np.array([np.mean(self.label_flips), np.mean(self.color_flips)])
        pooled[moving] = changing.mean()
        flips = rng.random((n, 2)) < pooled
        y = (digits < 5) ^ flips[:, 0]
        channel = y ^ flips[:, 1]
        # The environment is drawn last, by Bayes' rule, so that it cannot affect the pooled rows.
        odds = np.where(flips[:, [moving]], changing, 1 - changing).cumsum(1)
        env = (rng.random((n, 1)) * odds[:, -1:] > odds).sum(1)
        z = env[:, None] + self.z_noise * rng.standard_normal((n, 1))
        x = np.zeros((n, 2, 14, 14), np.float32)
        if oracle and self.twin:
            x[np.arange(n), 1 * channel] = mnist()[0].mean(0) / 255
        else:
            x[np.arange(n), 0 if oracle else 1 * channel] = pixels / 255
        images, labels, side = (torch.from_numpy(values).float() for values in (x, y, z))
        return Dataset(images, labels, "binary", torch.from_numpy(env), side, oracle=oracle)


def mnist(images: str = "included") -> tuple[np.ndarray, np.ndarray]:
    """MNIST's handwritten digits, at half their size.

    Args:
        images: The 10,000 "included" test images, or the "full" 60,000 training images.

    Returns:
        The pixels (n, 14, 14), from 0 to 255, and the digits (n,).
    """
    if images not in _SIZES:
        raise ValueError(f"No images {images!r}. Choose from: {', '.join(_SIZES)}.")
    stem = _INCLUDED / "t10k" if images == "included" else data_folder() / "mnist" / "train"
    try:
        pixels, digits = (
            np.frombuffer(gzip.decompress(Path(f"{stem}-{name}").read_bytes()), np.uint8)[header:]
            for name, header in (("images-idx3-ubyte.gz", 16), ("labels-idx1-ubyte.gz", 8))
        )
    except FileNotFoundError as error:
        raise FileNotFoundError(f"{error.filename} is missing. Run: invlab data mnist") from None
    if images == "included":
        return pixels.reshape(-1, 14, 14), digits
    return pixels.reshape(-1, 28, 28)[:, ::2, ::2], digits
