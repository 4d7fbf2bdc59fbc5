"""Fast Shapley values with a conformal guarantee on their quality.

The files at the top are the paper's method, and need nothing from the folders. Read `method` first:
it is the whole of it, from end to end. Then read its parts, in this order:

1. `coalitions`: what a game is, and the game of a function and a baseline row.
2. `shapley`: the slow values, exact or by KernelSHAP. `sampling` draws its coalitions.
3. `fastshap`, with its `network`: the fast ones.
4. `similarity`: how alike the two are.
5. `regressor`: predicting that similarity.
6. `difficulty`: how hard that is to predict.
7. `conformal`: from the prediction to an interval.
8. `coverage`: checking the promise.

`datasets`, `experiment` and `report` serve the book. The other folders are a toolkit that goes
beyond the paper, for your own model: `explain`, `ConformalExplainer` and `shapley_values` are its
entrances. CONTRIBUTING.md follows a row through it.
"""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cpshap import game as game
    from cpshap.experiment import compare
    from cpshap.explainer import ConformalExplainer, Result, explain, shapley_values

__all__ = ["ConformalExplainer", "Result", "compare", "explain", "shapley_values"]

if sys.platform == "darwin":
    # torch and XGBoost each load an OpenMP runtime there, and with more threads the two can crash.
    os.environ.setdefault("OMP_NUM_THREADS", "1")


def __getattr__(name: str) -> Any:
    # On first use, so that importing cpshap is quick.
    if name in __all__:
        part = "experiment" if name == "compare" else "explainer"
        return getattr(import_module(f"cpshap.{part}"), name)
    if name == "game":
        return import_module("cpshap.game")
    raise AttributeError(f"module 'cpshap' has no attribute {name!r}")
