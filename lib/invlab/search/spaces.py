"""The searches of the papers, and drawing trials from them."""

import random
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from invlab.methods import LogUniform, Method, Uniform
from invlab.methods.hyper import Distribution


@dataclass(frozen=True)
class Search:
    """A random search.

    Args:
        ranges: By name, for the hyperparameters that do not declare their own.
    """

    ranges: Mapping[str, Distribution]

    def space(self, method: Method) -> dict[str, Distribution]:
        """What is searched.

        Args:
            method: The method, with any fixed settings.

        Returns:
            The range of each hyperparameter that it leaves open.
        """
        found = {
            name: declared["search"] or self.ranges.get(name)
            for name, declared in method.hyperparameters().items()
            if name in method.left_open()
        }
        return {name: distribution for name, distribution in found.items() if distribution}

    def trial(self, number: int, space: Mapping[str, Distribution]) -> dict[str, float]:
        """Draw one trial.

        A draw depends only on the trial's number and the hyperparameter's name. So methods meet the
        same learning rates, and a longer search contains a shorter one.

        Args:
            number: The trial's number.
            space: What `space` returns.

        Returns:
            Each hyperparameter's value.
        """
        return {
            name: quantile(np.random.default_rng([number, zlib.crc32(name.encode())]).random())
            for name, quantile in space.items()
        }

    def draw(self, method: Method, trials: Sequence[int]) -> Method:
        """Draw several trials.

        Args:
            method: The method, with any fixed settings.
            trials: The trials' numbers.

        Returns:
            The method with a list of values, one for each trial, for every hyperparameter.
        """
        space, values = self.space(method), {}
        drawn = [self.trial(number, space) for number in trials]
        for name, declared in method.hyperparameters().items():
            given = getattr(method, name)
            if np.ndim(given):
                raise ValueError(f"In a sweep, {name} must be one number or be left open.")
            fixed = declared["default"] if given is None else given
            values[name] = [float(trial.get(name, fixed)) for trial in drawn]
        return replace(method, **values)


class AubinReplay(Search):
    """The very trials behind Aubin et al.'s published errors.

    Their first trial is a default without decay, and trial t draws from Python's generator with
    seed 1000 + t. Their other defaults are those of our methods.
    """

    def trial(self, number: int, space: Mapping[str, Distribution]) -> dict[str, float]:
        if number == 0:
            return {"lr": 1e-3} if "lr" in space else {}
        generator = random.Random(1000 + number)
        return {name: quantile(generator.random()) for name, quantile in space.items()}


class Published(Search):
    """No search: the settings of the problem's authors, or else the method's defaults."""

    def space(self, method: Method) -> dict[str, Distribution]:
        return {}


_DECAY = LogUniform(-6, -2)
_AUBIN = {"lr": LogUniform(-4, -2), "decay": _DECAY, "tau": Uniform(0.8, 1)}
SEARCHES = {
    "aubin": Search(_AUBIN),
    "aubin-replay": AubinReplay(_AUBIN),
    "figures": Search({"lr": LogUniform(-2, -1), "decay": _DECAY, "tau": Uniform(0.8, 1)}),
    "published": Published({}),
    "table1": Search({"lr": LogUniform(-3, -1), "decay": _DECAY, "tau": Uniform(0.4, 0.8)}),
    # The book's leaderboard: the ranges of `figures` and `table1` together.
    "wide": Search({"lr": LogUniform(-3, -1), "decay": _DECAY, "tau": Uniform(0.4, 1)}),
}
