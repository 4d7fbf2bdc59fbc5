"""The fast Shapley values: FastSHAP (Jethani et al., 2022), a network from a row to its values.

It is trained with no Shapley values at all. Its loss is KernelSHAP's: for a random coalition, the
values of the features inside should add up to what that coalition gains over the base value.
Shapley values make that loss smallest, so the network learns to approach them.

The settings are from FF-SHAP, an earlier study by the authors of the paper that we reproduce.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import torch

from cpshap import network
from cpshap.coalitions import Game, Items, batches, draw, take, with_complements
from cpshap.network import Weights, tensor

WIDTH = 128
ROWS_A_BATCH = 64
PAIRS_A_ROW = 32
LEARNING_RATE = 2e-4
MAX_EPOCHS = 400
PATIENCE = 5
DEVELOPMENT_SHARE = 0.1
MAX_DEVELOPMENT_ROWS = 2048
POOL = 2**15  # Picking from a large pool of coalitions is far cheaper than drawing each afresh.
ROWS_A_DRAW = 16 * ROWS_A_BATCH  # The game is quicker when it is asked about many rows at once.
RANDOM_STREAM = 2  # Joined to the seed, so that the reference draws other random numbers.

Numbers = TypeVar("Numbers", np.ndarray, torch.Tensor)


def normalised(raw: Numbers, totals: Numbers) -> Numbers:
    """Shift each row's numbers equally, so that they sum to its output less the base value."""
    shortfall = totals - raw.sum(1)
    return raw + shortfall[:, None] / raw.shape[1]


@dataclass(frozen=True)
class FastShap:
    """A trained network."""

    weights: dict[str, np.ndarray]
    unit: float  # The network works in multiples of this.

    def explain(self, game: Game, rows: Items, output: np.ndarray | None = None) -> np.ndarray:
        """The fast values. They need only the base value, and the rows' `output` if not given."""
        output = game.output(rows) if output is None else output
        return normalised(self.raw(rows), totals=output - game.base(rows))

    def null_values(self, baseline: np.ndarray) -> np.ndarray:
        """The explanation of the baseline row, in which everything is masked. Its total is 0."""
        return normalised(self.raw(np.atleast_2d(baseline)), totals=np.zeros(1))[0]

    def raw(self, rows: Items) -> np.ndarray:
        """The network's outputs, one for each feature, before they are normalised."""
        inputs = torch.from_numpy(np.array(rows, float, order="C"))
        with network.one_thread():
            outputs = network.perceptron(network.for_inference(self.weights), inputs)
        return self.unit * outputs.numpy()


class Examples(NamedTuple):
    """Some rows, each with coalitions of its own and what those gain over the base value."""

    inputs: torch.Tensor
    totals: torch.Tensor
    coalitions: torch.Tensor  # (rows, coalitions, features)
    gains: torch.Tensor  # (rows, coalitions)

    def loss(self, weights: Weights) -> torch.Tensor:
        values = normalised(network.perceptron(weights, self.inputs), self.totals)
        predicted_gains = (self.coalitions @ values[:, :, None])[:, :, 0]
        # Multiplying by the number of features changes only the loss's scale, not its minimum.
        return values.shape[1] * torch.nn.functional.mse_loss(predicted_gains, self.gains)

    def in_batches(self) -> list["Examples"]:
        parts = batches(len(self.inputs), ROWS_A_BATCH)
        return [Examples(*(field[part] for field in self)) for part in parts]


def train_fastshap(
    game: Game,
    rows: Items,
    seed: int = 0,
    *,
    inputs: np.ndarray | None = None,
    after_epoch: Callable[[], object] = lambda: None,
) -> FastShap:
    """Train until the loss on a *development* tenth of the rows has not fallen for five epochs.

    The network reads the rows themselves, or `inputs` if they are not plain numbers.
    """
    rng = np.random.default_rng([seed, RANDOM_STREAM])
    inputs = np.asarray(rows, float) if inputs is None else inputs
    output = game.output(rows)
    base = game.base(rows)
    unit = _unit_for(output, base)
    weights = network.trainable(
        network.initial_layers([inputs.shape[1], WIDTH, WIDTH, game.n_features], rng)
    )
    best = network.snapshot(weights)
    if game.n_features == 1:  # The normalisation alone gives the exact value.
        return FastShap(best, unit)
    pool = draw(game.n_features, POOL, rng)

    def examples(which: np.ndarray, n_pairs: int) -> Examples:
        coalitions = with_complements(pool[rng.integers(POOL, size=(len(which), n_pairs))])
        worths = game(take(rows, which), coalitions)
        return Examples(
            inputs=tensor(inputs[which]),
            totals=tensor((output - base)[which] / unit),
            coalitions=torch.from_numpy(coalitions).float(),
            gains=tensor((worths - base[which, None]) / unit),
        )

    n_held_out = int(np.ceil(DEVELOPMENT_SHARE * len(rows)))
    held_out, training = np.split(rng.permutation(len(rows)), [n_held_out])
    optimiser = torch.optim.Adam(weights.values(), lr=LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(
        optimiser, factor=0.5, patience=PATIENCE // 2, min_lr=1e-5
    )
    lowest_loss = np.inf
    best_epoch = 0
    with network.training_mode():
        development = examples(held_out[:MAX_DEVELOPMENT_ROWS], 2 * PAIRS_A_ROW)
        for epoch in range(MAX_EPOCHS):
            order = rng.permutation(training)
            for part in batches(len(order), ROWS_A_DRAW):
                for batch in examples(order[part], PAIRS_A_ROW).in_batches():
                    optimiser.zero_grad()
                    batch.loss(weights).backward()
                    optimiser.step()
            loss = development.loss(weights).item()
            schedule.step(loss)
            after_epoch()
            if loss < lowest_loss:
                lowest_loss = loss
                best_epoch = epoch
                best = network.snapshot(weights)
            elif epoch - best_epoch >= PATIENCE:
                break
    return FastShap(best, unit)


def _unit_for(output: np.ndarray, base: np.ndarray) -> float:
    """The settings are for probabilities. Any other output is scaled to about their size."""
    if 0 <= output.min() and output.max() <= 1:
        return 1.0
    return float(np.sqrt(np.mean((output - base) ** 2))) or 1.0
