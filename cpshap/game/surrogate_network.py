"""A small network as a surrogate's `Imitator`. It suits models whose output is smooth.

It is written in NumPy, since loading torch takes longer than a whole job on a quick model.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import expit

from cpshap.coalitions import batches
from cpshap.game.codebook import Codebook
from cpshap.game.surrogate import CLASS, Inputs
from cpshap.support.threads import one_blas_thread

HIDDEN_WIDTHS = (48, 24)
EXAMPLES_A_STEP = 256
STEPS_A_ROOT_EXAMPLE = 12
# AdamW's settings. The rate falls evenly to zero.
FIRST_RATE = 0.015
WEIGHT_DECAY = 0.1
MEAN_MEMORY = 0.9
SQUARE_MEMORY = 0.99
TINY = 1e-9
COPIES_AT_ONCE = 2048  # Their hidden units then stay in the processor's cache.


@dataclass(frozen=True)
class Network:
    layers: list[np.ndarray]  # Each is shaped (1 + inputs, outputs). Its first line is the bias.
    is_probability: bool  # If so, the last layer gives log-odds.

    @staticmethod
    def read(codebook: Codebook, rows: pd.DataFrame, is_class: np.ndarray) -> Inputs:
        return Inputs(
            numbers=np.hstack([codebook.standardised(rows), is_class], dtype=np.float32),
            owners=np.append(codebook.encoder.owners, np.full(is_class.shape[1], CLASS)),
        )

    @classmethod
    def train(
        cls, codebook: Codebook, inputs: np.ndarray, target: np.ndarray, is_probability: bool
    ) -> Self:
        rng = np.random.default_rng(0)  # The examples are random already.
        layers = [
            (rng.uniform(-1, 1, (1 + n_in, n_out)) / np.sqrt(n_in)).astype(np.float32)
            for n_in, n_out in pairwise([inputs.shape[1], *HIDDEN_WIDTHS, 1])
        ]
        layers[0][1:][~inputs.any(axis=0)] = 0  # No gradient will reach these, so they stay zero.
        network = cls(layers, is_probability)
        with one_blas_thread():
            network._descend(inputs, target.astype(np.float32), rng)
        return network

    def predict(self, inputs: np.ndarray) -> np.ndarray:
        """In double precision, or the rounding of one row would depend on the rows beside it."""
        with one_blas_thread():
            return self._after_first_layer(_through(self.layers[0], inputs.astype(np.float64)))

    def predict_masked(
        self, rows: np.ndarray, stand_ins: np.ndarray, kept: np.ndarray, drawn: np.ndarray
    ) -> np.ndarray:
        """No copy is built: each kept input just adds its change to the stand-in's first sums."""
        first = self.layers[0]
        outputs = np.empty((*drawn.shape, kept.shape[1]), np.float32)
        with one_blas_thread():
            at_stand_ins = _through(first, stand_ins)
            for part in batches(len(kept), COPIES_AT_ONCE // kept.shape[1]):
                is_kept = kept[part].astype(np.float32)
                for row, others, found in zip(rows, drawn[:, part], outputs[:, part], strict=True):
                    changes = (row - stand_ins[others])[..., None] * first[1:]
                    sums = is_kept @ changes
                    sums += at_stand_ins[others, None]
                    found.flat = self._after_first_layer(sums.reshape(-1, first.shape[1]))
        return outputs

    def _after_first_layer(self, sums: np.ndarray) -> np.ndarray:
        for layer in self.layers[1:]:
            sums *= _gate(sums)
            sums = _through(layer, sums)
        return self._linked(sums[:, 0])

    def _linked(self, scores: np.ndarray) -> np.ndarray:
        return expit(scores) if self.is_probability else scores

    def _descend(self, inputs: np.ndarray, target: np.ndarray, rng: np.random.Generator) -> None:
        """AdamW, which changes the layers in place."""
        means = [np.zeros_like(layer) for layer in self.layers]
        squares = [np.zeros_like(layer) for layer in self.layers]
        n_steps = round(STEPS_A_ROOT_EXAMPLE * len(target) ** 0.5)
        for step in range(1, n_steps + 1):
            some = rng.integers(len(target), size=EXAMPLES_A_STEP)
            gradients = self._gradients(inputs[some], target[some])
            rate = FIRST_RATE * (1 - step / n_steps)
            # The two running means start at zero, which makes them too small at first.
            correction = (1 - SQUARE_MEMORY**step) ** 0.5 / (1 - MEAN_MEMORY**step)
            for layer, gradient, mean, square in zip(
                self.layers, gradients, means, squares, strict=True
            ):
                mean += (1 - MEAN_MEMORY) * (gradient - mean)
                square += (1 - SQUARE_MEMORY) * (gradient**2 - square)
                layer *= 1 - rate * WEIGHT_DECAY
                layer -= rate * correction * mean / (np.sqrt(square) + TINY)

    def _gradients(self, inputs: np.ndarray, target: np.ndarray) -> list[np.ndarray]:
        """Of the squared error, or for a probability the cross-entropy, by backpropagation."""
        entering = [inputs]  # For each layer.
        slopes = []  # Of each hidden layer's units.
        for layer in self.layers[:-1]:
            sums = _through(layer, entering[-1])
            gate = _gate(sums)
            entering.append(sums * gate)
            slopes.append(gate + entering[-1] * (2 - gate))
        scores = _through(self.layers[-1], entering[-1])
        blame = self._linked(scores) - target[:, None]  # The same for both losses.
        gradients: list[np.ndarray] = []
        for layer in reversed(self.layers):
            gradients.insert(0, np.vstack([blame.sum(axis=0), entering.pop().T @ blame]))
            if slopes:
                blame = (blame @ layer[1:].T) * slopes.pop()
        return gradients


def _through(layer: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    sums = inputs @ layer[1:]
    sums += layer[0]
    return sums


def _gate(sums: np.ndarray) -> np.ndarray:
    """A hidden unit gives its sum times this. That is SiLU, in a form that NumPy finds quick."""
    gate = np.tanh(sums)
    gate += 1
    return gate
