"""FastSHAP (Jethani et al., 2022): a network trained on KernelSHAP's loss, with no Shapley values.

The settings are from FF-SHAP, an earlier study by the authors of the paper that we reproduce.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch

from cpshap.approximators import networks
from cpshap.approximators.networks import Weights, tensor
from cpshap.approximators.observation import Estimate, Observation
from cpshap.calls.progress import progress_bar
from cpshap.coalitions import Game, batches, draw, with_complements

WIDTH = 128
ROWS_A_BATCH = 64
PAIRS_A_ROW = 32
LEARNING_RATE = 2e-4
MAX_EPOCHS = 400
PATIENCE = 5
DEVELOPMENT_SHARE = 0.1
MAX_DEVELOPMENT_ROWS = 2048
POOL = 2**15  # Picking from a large pool of coalitions is far cheaper than drawing each afresh.


@dataclass(frozen=True)
class FastShap:
    VERSION: ClassVar[int] = 1

    weights: dict[str, np.ndarray]
    unit: float  # The network works in multiples of this.

    def __call__(self, observed: Observation) -> Estimate:
        raw = self._raw(observed.inputs)
        shortfall = observed.total - raw.sum(axis=1)
        values = raw + shortfall[:, None] / raw.shape[1]
        return Estimate(values, error_hints=shortfall[:, None] / self.unit)

    def null_values(self, encoded_baseline: np.ndarray) -> np.ndarray:
        """The explanation of the all-masked row, whose values must sum to zero."""
        raw = self._raw(encoded_baseline)[0]
        return raw - raw.mean()

    @networks.one_thread()
    def _raw(self, inputs: np.ndarray) -> np.ndarray:
        weights = networks.for_inference(self.weights)
        return networks.perceptron(weights, torch.from_numpy(inputs)).numpy() * self.unit


def _loss(
    weights: Weights,
    inputs: torch.Tensor,
    totals: torch.Tensor,
    coalitions: torch.Tensor,
    gains: torch.Tensor,
) -> torch.Tensor:
    raw = networks.perceptron(weights, inputs)
    values = raw + (totals - raw.sum(1))[:, None] / raw.shape[1]
    predicted = (coalitions @ values[:, :, None])[:, :, 0]
    return raw.shape[1] * torch.nn.functional.mse_loss(predicted, gains)


def train_fastshap(
    game: Game,
    observed: Observation,
    is_probability: bool,
    rng: np.random.Generator,
    progress: bool = False,
) -> FastShap:
    """Train until the loss on a development tenth of the rows has not fallen for five epochs."""
    n_features = game.n_features
    if is_probability:
        unit = 1.0
    else:
        typical_total = float(np.sqrt(np.mean(observed.total**2)))
        unit = typical_total or 1.0
    widths = [observed.inputs.shape[1], WIDTH, WIDTH, n_features]
    weights = networks.trainable(networks.initial_layers(widths, rng))
    best = networks.snapshot(weights)
    if n_features == 1:  # The normalisation alone gives the exact value.
        return FastShap(best, unit)
    pool = draw(n_features, POOL, rng)
    inputs = tensor(observed.inputs)
    totals = tensor(observed.total / unit)

    def examples(which: np.ndarray, n_pairs: int) -> list[torch.Tensor]:
        """The arguments of `_loss` for these rows, with new coalitions for each row."""
        picks = rng.integers(POOL, size=(len(which), n_pairs))
        coalitions = with_complements(pool[picks])
        gains = (game(observed.positions[which], coalitions) - observed.base[which, None]) / unit
        return [inputs[which], totals[which], torch.from_numpy(coalitions).float(), tensor(gains)]

    n_held_out = int(np.ceil(DEVELOPMENT_SHARE * len(totals)))
    held_out, training = np.split(rng.permutation(len(totals)), [n_held_out])
    development = examples(held_out[:MAX_DEVELOPMENT_ROWS], 2 * PAIRS_A_ROW)
    optimiser = torch.optim.Adam(weights.values(), lr=LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(
        optimiser, factor=0.5, patience=PATIENCE // 2, min_lr=1e-5
    )
    lowest_loss = np.inf
    best_epoch = 0
    with networks.training_mode(), progress_bar(progress, "FastSHAP", unit="epoch") as shown:
        for epoch in range(MAX_EPOCHS):
            order = rng.permutation(training)
            for part in batches(len(order), 16 * ROWS_A_BATCH):
                drawn = examples(order[part], PAIRS_A_ROW)
                in_batches = [array.split(ROWS_A_BATCH) for array in drawn]
                for batch in zip(*in_batches, strict=True):
                    optimiser.zero_grad()
                    _loss(weights, *batch).backward()
                    optimiser.step()
            loss = _loss(weights, *development).item()
            schedule.step(loss)
            shown.update()
            if loss < lowest_loss:
                lowest_loss = loss
                best_epoch = epoch
                best = networks.snapshot(weights)
            elif epoch - best_epoch >= PATIENCE:
                break
    return FastShap(best, unit)
