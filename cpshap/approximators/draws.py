"""Unbiased estimates of the Shapley values of the *difference*: the model less its surrogate.

A *draw* gives one estimate for each item. Each class here makes some draws in its own way. Every
item gets the same coalitions, whichever items are beside it.
"""

import numpy as np

from cpshap.calls.batch import Batch
from cpshap.coalitions import of_sizes
from cpshap.game.surrogate import Imitation
from cpshap.reference.orders import along_orders, calls_an_order, gains_along


class Orders:
    """A draw goes along one order of the features and its reverse, against one stand-in.

    It measures each feature by itself, so one that was wrongly called idle shows.
    """

    calls_a_draw = staticmethod(calls_an_order)

    def __init__(self, n_draws: int, n_features: int, rng: np.random.Generator) -> None:
        self.n_picks = n_draws  # How often a stand-in must be picked.
        self.places = rng.random((n_draws, 1, n_features)).argsort(axis=-1)
        self.coalitions = along_orders(self.places)

    def estimates(
        self,
        batch: Batch,
        imitation: Imitation,
        which: np.ndarray,
        stand_ins: np.ndarray,
        weights: np.ndarray,
    ) -> np.ndarray:
        """Shaped (items, draws, features). Each item's `stand_ins` count with their `weights`."""
        by_model = batch.against(which, stand_ins, self.coalitions)
        by_surrogate = imitation.against(which, stand_ins, self.coalitions)
        at_the_row = batch.output(which) - imitation.outputs[which]
        gains = gains_along(self.places, by_model - by_surrogate, at_the_row)[:, :, 0]
        # What is left of a feature that both ignore is rounding, and would break a tie at zero.
        gains[(abs(gains) <= imitation.rounding) & imitation.surrogate.idle] = 0
        return gains * weights[..., None]


class SingleCopies:
    """A draw has as many copies as features, each with a stand-in and a coalition of its own.

    A Shapley value is the mean worth of the coalitions with the feature, less that of those
    without it, averaged over the coalitions' sizes. So every copy tells about every feature, and
    the same error takes about 0.6 of the calls of `Orders`.
    """

    @staticmethod
    def calls_a_draw(n_features: int) -> int:
        return n_features

    def __init__(self, n_draws: int, n_features: int, rng: np.random.Generator) -> None:
        d = n_features
        self.n_picks = n_draws * d
        all_sizes = np.arange(1, d)
        chances = 1 / np.sqrt(all_sizes * (d - all_sizes))  # These give the least variance.
        chances /= chances.sum()
        sizes = rng.choice(all_sizes, self.n_picks, p=chances)
        self.kept = of_sizes(d, sizes, rng)
        shares = np.where(self.kept, 1 / sizes[:, None], -1 / (d - sizes[:, None]))
        self.influence = (shares / chances[sizes - 1, None]).reshape(n_draws, d, d)

    def estimates(
        self,
        batch: Batch,
        imitation: Imitation,
        which: np.ndarray,
        stand_ins: np.ndarray,
        weights: np.ndarray,
    ) -> np.ndarray:
        """As for `Orders`."""
        d = batch.n_features
        by_model = batch.against(which, stand_ins, self.kept[:, None])[..., 0]
        differences = weights * (by_model - imitation.copy_outputs(which, stand_ins, self.kept))
        by_draw = differences.reshape(len(which), -1, d).swapaxes(0, 1)
        from_copies = (by_draw @ self.influence).swapaxes(0, 1)
        # The sizes of nobody and of everyone need no sample, and are alike for all features.
        total = batch.output(which) - batch.base(which) - imitation.totals[which]
        return np.where(imitation.surrogate.idle, 0, (from_copies + total[:, None, None]) / d)
