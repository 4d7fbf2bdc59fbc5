"""A better approximator: a network that is shown the probe and is fitted to the reference values.

It works in units of each row's own probe, so a row with tiny values counts as much as any other.
Its values sum to the output minus the base value, and are exactly zero for a feature that equals
every stand-in or that mattered to no training row.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch

from cpshap import network
from cpshap.approximators import probe
from cpshap.approximators.observation import Estimate, Observation
from cpshap.calls.progress import progress_bar
from cpshap.network import Weights, tensor

WIDTH = 128
BINS = 32
ROWS_A_BATCH = 128
LEARNING_RATE = 4e-3
WEIGHT_DECAY = 0.5
EPOCHS = 60
MIN_STEPS = 300
MAX_STEPS = 4000
LARGEST_GRADIENT = 1.0
# These two are added to squared lengths in the loss, which keeps its gradient finite.
SMALLEST_TARGET = 1e-3
SMALLEST_ERROR = 1e-4


@dataclass(frozen=True)
class ProbeNetwork:
    """Makes a first estimate of the values, and then corrects it to fit the probe.

    The network also gives each feature a *doubt*. A feature with more doubt is corrected more.
    """

    VERSION: ClassVar[int] = 1

    weights: dict[str, np.ndarray]
    knots: np.ndarray  # Training quantiles of each input, of the output and of the probe's spread.
    mattered: np.ndarray  # Features with a non-zero reference value in some training row.
    rank_scale: float = 3.4  # Gives evenly spread ranks a variance near 1.
    first_scale: float = 0.3  # These two start training from small values and corrections.
    correction_scale: float = 0.1
    log_doubt_range: tuple[float, float] = (-8, 4)

    @network.one_thread()
    def __call__(self, observed: Observation) -> Estimate:
        inputs, bins, contrasts, free = self.prepare(observed)
        first_tensor, values_tensor = self.forward(
            self._inference,
            signs=torch.from_numpy(probe.signs(observed.probe)),
            inputs=torch.from_numpy(inputs),
            bins=torch.from_numpy(bins),
            contrasts=torch.from_numpy(contrasts),
            free=torch.from_numpy(free),
        )
        first = first_tensor.numpy()
        values = values_tensor.numpy()
        moved = np.linalg.norm(values - first, axis=1) / (np.linalg.norm(values, axis=1) + 1e-9)
        # Adding zero turns the -0.0 of masked features into 0.0.
        return Estimate(values * observed.spread[:, None] + 0.0, error_hints=moved[:, None])

    def prepare(self, observed: Observation) -> list[np.ndarray]:
        """The network's inputs, each input's bin, the probe's contrasts and the free features.

        A feature is free if its value may be other than zero.
        """
        ranks = _ranks(_ranked_columns(observed), self.knots)
        unit = np.where(observed.spread > 0, observed.spread, 1)[:, None]
        contrasts = observed.contrasts / unit
        worths = np.column_stack([observed.probed, observed.output])
        centred = (worths - worths.mean(axis=1, keepdims=True)) / unit
        sides = np.sign(observed.inputs) / 2
        inputs = np.hstack([self.rank_scale * (ranks - 0.5), sides, contrasts, centred / 2])

        n_bins = self.knots.shape[1] // 2
        input_ranks = ranks[:, :-2]  # Without the output and the spread.
        own_bins = np.minimum(input_ranks * n_bins, n_bins - 1).astype(int)
        bins = own_bins + n_bins * np.arange(own_bins.shape[1])  # All inputs share one table.

        free = observed.differs & self.mattered
        free = np.where(free.any(axis=1, keepdims=True), free, observed.differs)
        return [inputs, bins, contrasts, free.astype(float)]

    def forward(
        self,
        weights: Weights,
        signs: torch.Tensor,
        inputs: torch.Tensor,
        bins: torch.Tensor,
        contrasts: torch.Tensor,
        free: torch.Tensor,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The first estimate, and the values once corrected by the probe and for efficiency."""
        raw, log_doubt = network.perceptron(weights, inputs).chunk(2, dim=1)
        # A table entry for each bin of each input follows a tree's steps better than a network.
        entries = weights["table"][bins].transpose(1, 2) @ weights["owner"]
        shift, gain, more_log_doubt = entries.unbind(1)
        first = self.first_scale * (raw * (1 + gain) + shift) * free
        doubt = (log_doubt + more_log_doubt).clamp(*self.log_doubt_range).exp() * free
        unexplained = contrasts - first @ signs.T
        values = first + self.correction_scale * doubt * (unexplained @ weights["correction"])
        shares = doubt / doubt.sum(1, keepdim=True).clamp(min=1e-30)
        total = contrasts[:, -1:]
        shortfall = total - values.sum(1, keepdim=True)
        return first, values + shares * shortfall

    @cached_property
    def _inference(self) -> Weights:
        return network.for_inference(self.weights)


def _ranked_columns(observed: Observation) -> np.ndarray:
    return np.column_stack([observed.inputs, observed.output, observed.spread])


def _ranks(columns: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Where each cell stands among the training values of its column, from 0 to 1."""
    cells = columns.astype(np.float32)[:, :, None]
    knots_below = (knots < cells).sum(axis=2, dtype=np.int16)
    knots_at_or_below = (knots <= cells).sum(axis=2, dtype=np.int16)
    return (knots_below + knots_at_or_below) / (2 * knots.shape[1])


def train_guided(
    observed: Observation,
    reference: np.ndarray,
    owners: np.ndarray,
    rng: np.random.Generator,
    progress: bool = False,
) -> ProbeNetwork:
    """Minimise the relative distance to the reference.

    `owners` maps each input to its feature, or to -1.
    """
    n_rows, n_features = reference.shape
    knots = np.quantile(_ranked_columns(observed), np.linspace(0, 1, 2 * BINS + 1), axis=0)
    untrained = ProbeNetwork(
        weights={},
        knots=knots.T.astype(np.float32),
        mattered=np.count_nonzero(reference, axis=0) > 0,
    )
    inputs, bins, contrasts, free = untrained.prepare(observed)
    examples = {
        "inputs": tensor(inputs),
        "bins": torch.from_numpy(bins),
        "contrasts": tensor(contrasts),
        "free": tensor(free),
    }
    signs = tensor(probe.signs(observed.probe))
    unit = np.where(observed.spread > 0, observed.spread, np.inf)  # No spread gives a zero target.
    targets = tensor(reference / unit[:, None])

    initial = network.initial_layers([inputs.shape[1], WIDTH, WIDTH, 2 * n_features], rng)
    initial["table"] = np.zeros((BINS * len(owners), 3))
    initial["correction"] = np.zeros((len(signs), n_features))
    weights = network.trainable(initial)
    learned = list(weights.values())
    # This matrix is not learned. Its row for an input marks the input's feature, if there is one.
    weights["owner"] = tensor(np.eye(n_features + 1, n_features)[owners])

    steps = int(np.clip(EPOCHS * n_rows // ROWS_A_BATCH, MIN_STEPS, MAX_STEPS))
    optimiser = torch.optim.AdamW(learned, lr=LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, max_lr=LEARNING_RATE, total_steps=steps, pct_start=0.1
    )
    with network.training_mode():
        for _ in progress_bar(progress, "Explainer", iterable=range(steps), unit="step"):
            batch = torch.from_numpy(rng.integers(n_rows, size=ROWS_A_BATCH))
            batch_examples = {name: array[batch] for name, array in examples.items()}
            _, values = untrained.forward(weights, signs, **batch_examples)
            squared_error = (values - targets[batch]).square().sum(1)
            relative = squared_error / (targets[batch].square().sum(1) + SMALLEST_TARGET)
            loss = (relative + SMALLEST_ERROR).sqrt().mean()
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(learned, LARGEST_GRADIENT)
            optimiser.step()
            schedule.step()
    return replace(untrained, weights=network.snapshot(weights))
