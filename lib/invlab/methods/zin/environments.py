"""ρ: the parts of z between which the columns' links to y differ."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from invlab.methods.zin.sample import Sample, standardised

# z is cut at this many quantiles, and into at most this many pieces.
_CUTS = 64
_COORDINATES = 6
# Fewer rows than this say too little about a covariance.
_SMALLEST = 30


@dataclass(frozen=True, eq=False)
class Environments:
    """A tree that cuts z into pieces, and the environment that each of its leaves belongs to."""

    edges: np.ndarray
    tree: Any
    of_node: np.ndarray

    def __call__(self, z: np.ndarray) -> np.ndarray:
        """Each row's environment, (n,)."""
        return self.of_node[self.tree.apply(_binned(self.edges, z))]

    def shares(self, z: np.ndarray) -> np.ndarray:
        """The same as indicators, (n, K)."""
        return np.eye(self.of_node.max() + 1)[self(z)]


def infer_environments(sample: Sample, k: int, rng: np.random.Generator) -> Environments | None:
    """At most `k` environments, or None if no part of z differs by more than chance."""
    w, y = sample.weight, sample.y
    if sample.size < 2 * _SMALLEST:
        return None
    rest = sample.x - y @ sample.fitted(y, sample.x)
    # Where a column's level, noise or slope on y changes, so does the mean of one of these.
    parts = [rest, abs(rest), *(rest * each[:, None] for each in y.T)]
    # A column that predicts nothing misleads nobody, however it changes.
    relevance = np.sqrt(sample.links / sample.links.max())
    signs = np.hstack([standardised(part, w) * relevance for part in parts])
    # Signs that repeat each other count about once, so that a crowd cannot outvote a lone shortcut.
    signs = (
        signs
        @ np.linalg.inv(np.linalg.cholesky((signs.T * w) @ signs + np.eye(len(signs.T)) / 4)).T
    )
    # What a random split gains. The best of thousands stays under eight standard deviations more.
    chance = (((rng.choice([-1, 1], (100, len(w))) * w) @ signs) ** 2).sum(1)
    price = chance.mean() + 8 * chance.std()

    edges = np.quantile(sample.z, np.arange(1, _CUTS) / _CUTS, axis=0, method="lower").T
    cells, cell = np.unique(_binned(edges, sample.z), axis=0, return_inverse=True)
    mass, means = _means(signs, w, cell.ravel())
    # Imported here, so that no other method waits for scikit-learn.
    from sklearn.tree import DecisionTreeRegressor

    tree = DecisionTreeRegressor(
        max_leaf_nodes=_CUTS,
        min_weight_fraction_leaf=max(0.01, _SMALLEST / sample.size),
        ccp_alpha=price / signs.shape[1],
        random_state=0,
    ).fit(cells, means, mass)

    leaves = tree.apply(cells)
    label = np.unique(leaves, return_inverse=True)[1]
    while label.any():
        # Ward's rule: join the two environments that are most alike.
        share, centre = _means(means, mass, label)
        costs = ((centre[:, None] - centre) ** 2).sum(2) / (1 / share[:, None] + 1 / share)
        np.fill_diagonal(costs, np.inf)
        if len(share) <= k and costs.min() > price:
            of_node = np.zeros(tree.tree_.node_count, int)
            of_node[leaves] = label
            return Environments(edges, tree, of_node)
        first, second = np.unravel_index(costs.argmin(), costs.shape)
        label = np.unique(np.where(label == second, first, label), return_inverse=True)[1]
    return None


def _binned(edges: np.ndarray, z: np.ndarray) -> np.ndarray:
    bins = [e.searchsorted(each) for e, each in zip(edges, z.T, strict=True)]
    # A tree cuts one column at a time, and would miss a chequered pattern in a few coordinates.
    halves = [each >= _CUTS / 2 for each in bins] if len(bins) <= _COORDINATES else []
    return np.column_stack([*bins, *(a ^ b for a, b in combinations(halves, 2))])


def _means(values: np.ndarray, w: np.ndarray, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mass = np.bincount(group, w)
    return mass, np.column_stack([np.bincount(group, w * each) / mass for each in values.T])
