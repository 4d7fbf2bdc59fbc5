"""The growing sample against one baseline row.

Each step evaluates more pairs of coalitions, and then for each item:

1. learns from the contrasts so far which features matter, and shapes the kernel by that;
2. reads the Shapley values and their errors off the Gaussian process;
3. if the worths are probabilities, tries again with a proxy taken out, and keeps the better fit.
"""

import numpy as np
from scipy.special import logit

from cpshap.approximators.gaussian_process import LARGEST_RATE, GaussianProcess, Kernel
from cpshap.approximators.proxy import FREE_PAIRS_A_PAIR, Proxy, fit_proxy
from cpshap.approximators.settings import SampleSettings
from cpshap.approximators.spread import spread_pairs
from cpshap.approximators.steps import Probe, Session, Step
from cpshap.coalitions import Game, Items, batches, with_complements
from cpshap.similarity import direction
from cpshap.support.threads import one_blas_thread

CELLS_AT_ONCE = 2**16  # Of the items' matrices, which then stay in the processor's cache.
FIRST_IMPORTANCE = 0.5  # Every feature's, before any step, beside 1 for the fast values.
MOST_REFITS = 3
# The fit with the proxy is kept unless its variance is this many times the other's, because it is
# judged more harshly. In that contest, the variance of the proxy's own values counts extra.
PROXY_ALLOWANCE = 3
PROXY_VARIANCE_WEIGHT = 7
PROBABILITY_RANGE = (1e-30, 1 - 1e-7)  # Within which log-odds are finite in single precision.
TINY = 1e-30


class PairSession(Session):
    def __init__(
        self,
        settings: SampleSettings,
        sizes: list[int],
        game: Game,
        items: Items,
        prior: np.ndarray | None,
        probe: Probe | None,
    ) -> None:
        super().__init__(game, items, len(sizes))
        self.settings = settings
        n_items = len(items)
        d = game.n_features
        everyone = self.batch.everyone

        # The first pair is everyone and no one: its contrast is what the values must sum to.
        probed_pairs, probed_worths = probe or (np.zeros((0, d), bool), np.zeros((n_items, 0)))
        given = np.vstack([np.ones(d, bool), probed_pairs])
        self.pairs = spread_pairs(given, max(sizes, default=0), settings.candidates, settings.seed)
        self.pairs_known = len(given) + np.array([0, *sizes])  # Before each step, and at the end.
        self.worths = np.zeros((n_items, 2, len(self.pairs)))  # Each coalition's, its complement's.
        self.worths[:, 0, 0] = self.batch.output(everyone)
        self.worths[:, 1, 0] = self.batch.base(everyone)
        self.worths[:, :, 1 : len(given)] = probed_worths.reshape(n_items, 2, len(probed_pairs))

        self.players = self.batch.players(everyone)
        self.prior = np.zeros((n_items, d)) if prior is None else direction(prior * self.players)
        self.importance = abs(self.prior) + FIRST_IMPORTANCE / np.sqrt(d)

    def take_step(self, which: np.ndarray, index: int) -> Step:
        start, stop = self.pairs_known[index : index + 2].tolist()
        new = self.batch(which, with_complements(self.pairs[start:stop]))
        self.worths[which, :, start:stop] = new.reshape(len(which), 2, stop - start)

        signs = 2.0 * self.pairs[:stop] - 1
        values = np.empty((len(which), self.batch.n_features))
        errors = np.empty_like(values)
        cells_an_item = stop * max(stop, 4 * self.batch.n_features)
        with one_blas_thread():
            for part in batches(len(which), CELLS_AT_ONCE // cells_an_item):
                values[part], errors[part] = self._estimate(which[part], signs)

        errors *= 1 + self.settings.caution / stop
        if index == self.n_steps - 1:
            errors *= self.settings.last_chance
        return Step(values, errors)

    def _estimate(self, which: np.ndarray, signs: np.ndarray) -> Step:
        """The three stages of this file's docstring, for a few items."""
        worths = self.worths[which, :, : len(signs)]
        # Each item is fitted in units of its largest contrast.
        contrasts = worths[:, 0] - worths[:, 1]
        largest = abs(contrasts).max(axis=1, keepdims=True)
        unit = np.where(largest > 0, largest, 1)
        contrasts /= unit

        is_probability = np.all((worths > 0) & (worths <= 1), axis=(1, 2))
        has_proxy: np.ndarray = np.logical_and(is_probability, self._proxy_is_useful(signs))
        log_odds = logit(np.where(has_proxy[:, None, None], worths, 0.5).clip(*PROBABILITY_RANGE))
        odd = (log_odds[:, 0] - log_odds[:, 1]) / 2
        # What matters shows most clearly in the log-odds, where an item has them.
        process, shares = self._learn_kernel(
            which, signs, np.where(has_proxy[:, None], odd, contrasts)
        )
        values, misses = process.fit(contrasts)
        variance = process.variance(misses)

        if has_proxy.any():
            proxy = self._proxy(process, signs, shares, odd, even=log_odds.mean(axis=1))
            rest = process.fit(contrasts - proxy.contrasts / unit)
            overfit = (proxy.contrasts - proxy.held_out_contrasts) / unit
            rest_variance = process.variance(rest.misses + overfit)
            proxy_variance = proxy.variance / unit**2
            weighed = (rest_variance + PROXY_VARIANCE_WEIGHT * proxy_variance).sum(axis=1)
            is_better = has_proxy & (weighed < PROXY_ALLOWANCE * variance.sum(axis=1))
            use_proxy = is_better[:, None] & self.players[which]
            values = np.where(use_proxy, rest.values + proxy.values / unit, values)
            variance = np.where(use_proxy, rest_variance + proxy_variance, variance)

        shortfall = contrasts[:, :1] - values.sum(axis=1, keepdims=True)
        values += shortfall * shares
        # Adding zero turns the -0.0 of features that do not play into 0.0.
        return Step(values * largest + 0.0, np.sqrt(variance) * largest)

    def _learn_kernel(
        self, which: np.ndarray, signs: np.ndarray, targets: np.ndarray
    ) -> tuple[GaussianProcess, np.ndarray]:
        """Fit the targets, and update `importance` for the next fit or the next step.

        Returns the last process, and the shares of importance that its kernel was built from.
        """
        settings = self.settings
        n_pairs, d = signs.shape
        for _ in range(1 + min(settings.refit_pairs // n_pairs, MOST_REFITS)):
            floored = _as_shares(self.importance[which]) + settings.floor / d
            shares = _as_shares(floored * self.players[which])
            kernel = Kernel(
                singles=_as_shares(shares**2),
                rates=np.minimum(settings.order * shares, LARGEST_RATE),
                prior=self.prior[which],
                interaction=settings.interaction,
                trust=settings.trust,
                noise=settings.noise,
            )
            process = GaussianProcess(kernel, signs)
            values, misses = process.fit(targets)
            self.importance[which] = np.sqrt(values**2 + process.variance(misses)) + TINY
        return process, shares

    def _proxy_is_useful(self, signs: np.ndarray) -> bool:
        """Its own sample must be far larger than the paid one."""
        n_pairs, d = signs.shape
        return FREE_PAIRS_A_PAIR * max(d, n_pairs / 2) <= self.settings.proxy_pairs

    def _proxy(
        self,
        process: GaussianProcess,
        signs: np.ndarray,
        shares: np.ndarray,
        odd: np.ndarray,
        even: np.ndarray,
    ) -> Proxy:
        single_effects, misses = process.fit(odd)
        # How strongly each pair pulls the sum of the single effects towards its own log-odds.
        # Taking that pull off the observed `odd` is a rough guide, and no true leave-one-out fit.
        leverage = (process.gain * signs).sum(axis=2)
        return fit_proxy(
            signs,
            shares,
            even,
            single_effects,
            odd_without_own_pull=odd - leverage * misses,
            ridge=self.settings.proxy_ridge,
            most_pairs=self.settings.proxy_pairs,
            seed=self.settings.seed,
        )


def _as_shares(weights: np.ndarray) -> np.ndarray:
    """Each row scaled to sum to 1. A zero row stays zero."""
    return weights / (weights.sum(axis=1, keepdims=True) + TINY)
