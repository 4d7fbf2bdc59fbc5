"""The sample against one baseline row: the paper's KernelSHAP, with standard errors.

It also finds the features that a black box ignores, so that their values are exactly zero.
"""

import numpy as np

from cpshap.coalitions import Game, Items, take
from cpshap.reference.idle import idle_features, worths_without
from cpshap.shapley import KernelShap, with_fixed_sum


class RegressionSample(KernelShap):
    def __init__(self, game: Game, rows: Items, seed: int) -> None:
        super().__init__(game, rows, seed)
        self.idle = np.zeros_like(self.players)  # Possible players that were seen to do nothing.
        self.must_seek_idle = not game.knows_players

    def worths(self, which: np.ndarray, coalitions: np.ndarray) -> np.ndarray:
        """Idle features are sought in the first coalitions, and left out of all later ones."""
        rows = take(self.rows, which)
        if self.idle[which].any():
            return worths_without(self.game, rows, self.idle[which], coalitions)
        worths = self.game(rows, coalitions)
        if self.must_seek_idle:
            self.must_seek_idle = False
            self.idle[which] = idle_features(
                self.game,
                rows,
                suspects=self.players[which],
                coalitions=np.vstack([coalitions, np.ones(self.game.n_features, bool)]),
                worths=np.column_stack([worths, self.outputs[which]]),
            )
            self.players &= ~self.idle
        return worths

    def errors(self, which: np.ndarray) -> np.ndarray:
        """The standard errors of the values, from how far the contrasts miss the fit."""
        design = self.design
        n_pairs, d = design.signs.shape
        solver = np.linalg.inv(with_fixed_sum(design.gram))[:-1, :-1]
        variance = np.zeros((len(which), d))
        for part in design.parts():
            misses = self.contrasts[which, part] - self.values[which] @ design.signs[part].T
            influence = design.weighted_signs(part) @ solver  # Of each contrast on each value.
            variance += (misses**2 * design.unseen_shares[part]) @ influence**2
        # Fitting d - 1 free values has made the misses smaller than they would be on new pairs.
        variance *= n_pairs / max(n_pairs - (d - 1), 1)
        return np.sqrt(variance) * self.players[which]
