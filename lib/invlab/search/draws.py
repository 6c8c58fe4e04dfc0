"""The rows that one sweep has drawn, so that its methods need not each draw them again."""

from typing import Any

from torch import Tensor

from invlab.problems.benchmark import Benchmark, Splits


class Draws:
    """Keeps the first `room` bytes. Methods go through them in turn, so eviction would not help."""

    def __init__(self, room: int = 2**27) -> None:
        self._room = room
        self._kept: dict[tuple[int, int, bool], tuple[Benchmark, Splits]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker draws what its piece needs, which is faster than sending it everything.
        return Draws, (0,)

    def sample(self, problem: Benchmark, seed: int, oracle: bool = False) -> Splits:
        """The caller must not write into the rows."""
        if (key := (id(problem), seed, oracle)) not in self._kept:
            splits = problem.sample(seed, oracle=oracle)
            if size(splits) > self._room:
                return splits
            self._room -= size(splits)
            self._kept[key] = problem, splits  # With the problem, so that its id stays its own.
        return self._kept[key][1]


def size(splits: Splits) -> int:
    """About how many bytes they take."""
    parts = [vars(part) for part in (splits.train, splits.validation, splits.test) if part]
    values = [splits.rotation, *(value for part in parts for value in part.values())]
    return sum(v.nbytes for v in values if isinstance(v, Tensor) and not v.is_sparse)
