"""The small neural network inside FastSHAP, in torch. The toolkit's network uses it too.

Weights are a plain dictionary drawn from a NumPy generator, so they save without pickle and
leave torch's global random state alone.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import torch

Weights = dict[str, torch.Tensor]

if sys.platform == "darwin":  # XGBoost may have loaded its OpenMP first: see cpshap/__init__.py.
    torch.set_num_threads(1)


def tensor(array: np.ndarray) -> torch.Tensor:
    return torch.tensor(array, dtype=torch.float32)


def initial_layers(widths: Sequence[int], rng: np.random.Generator) -> dict[str, np.ndarray]:
    """A perceptron's weights, from the distribution that `torch.nn.Linear` uses."""
    layers = {}
    for index, (n_in, n_out) in enumerate(pairwise(widths)):
        layers[f"weight{index}"] = rng.uniform(-1, 1, (n_out, n_in)) / np.sqrt(n_in)
        layers[f"bias{index}"] = rng.uniform(-1, 1, n_out) / np.sqrt(n_in)
    return layers


def perceptron(weights: Weights, inputs: torch.Tensor) -> torch.Tensor:
    """Two hidden ReLU layers and a linear one."""
    linear = torch.nn.functional.linear
    hidden = linear(inputs, weights["weight0"], weights["bias0"]).relu()
    hidden = linear(hidden, weights["weight1"], weights["bias1"]).relu()
    return linear(hidden, weights["weight2"], weights["bias2"])


def trainable(arrays: dict[str, np.ndarray]) -> Weights:
    return {name: tensor(array).requires_grad_() for name, array in arrays.items()}


def snapshot(weights: Weights) -> dict[str, np.ndarray]:
    return {name: weight.detach().numpy().copy() for name, weight in weights.items()}


def for_inference(arrays: dict[str, np.ndarray]) -> Weights:
    """The weights in double precision.

    Rounding depends on the size of a batch. In single precision it could move a row's values
    across a split in the trees that judge them.
    """
    return {name: torch.tensor(array, dtype=torch.float64) for name, array in arrays.items()}


@contextmanager
def one_thread() -> Iterator[None]:
    """It is repeatable, and no slower for these sizes. More would hang a process forked later."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def training_mode() -> Iterator[None]:
    with one_thread(), torch.enable_grad():
        yield
