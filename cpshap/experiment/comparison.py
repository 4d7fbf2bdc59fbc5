"""The paper's experiment on a user's own table, with their own methods among ours."""

from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike
from xgboost import XGBClassifier

from cpshap.datasets import Dataset, split
from cpshap.datasets.loading import from_table
from cpshap.experiment.jobs import one_thread
from cpshap.experiment.runs import black_box, make_explainer, run_one
from cpshap.explainer.methods import PAPER_METHODS, check_method

Options = Mapping[str, object]  # For `ConformalExplainer`.
OwnMethod = Options | Callable[[XGBClassifier], Options]
Method = str | Mapping[str, OwnMethod]


def compare(
    X: ArrayLike,
    y: ArrayLike,
    methods: Method | Iterable[Method] = PAPER_METHODS,
    seeds: int | Iterable[int] = (0,),
) -> pd.DataFrame:
    """The paper's experiment on your table: one row of the results file for each seed and method.

    Each seed splits the rows 60/20/20, one-hot encodes and standardises them, and trains XGBoost.
    The methods explain that model on those encoded rows, with zero for a masked feature.

    Args:
        X: A DataFrame or 2-D array of at least 100 rows. Cells may be text, dates or missing.
        y: Each row's label, from two classes.
        methods: A list of our methods' names, and of dictionaries `{name: options}` for your own.
            The options go to `ConformalExplainer`, whose `method` is here `"baseline"` unless you
            give one. Where they need the fitted model, give a function that makes them from it:
            `{"mine": lambda model: {"explainer": ...}}`.
        seeds: One seed, or a list of them.
    """
    seeds = list(dict.fromkeys(seeds if isinstance(seeds, Iterable) else [seeds]))
    if not (seeds and all(isinstance(seed, Integral) and 0 <= int(seed) < 2**32 for seed in seeds)):
        raise ValueError(f"`seeds` must list whole numbers from 0, such as [0, 1, 2], not {seeds}.")
    named = _by_name(methods)
    dataset = from_table(X, y)
    with one_thread():
        summaries = [_compare(dataset, int(seed), named) for seed in seeds]
    return pd.concat(summaries, ignore_index=True)


def _compare(dataset: Dataset, seed: int, named: dict[str, OwnMethod | None]) -> pd.DataFrame:
    """One seed's results, with a row for each method in the order of `named`."""
    model = black_box(split(dataset, seed))
    built_in = []
    own: dict[str, dict[str, Any]] = {}
    for name, given in named.items():
        if given is None:
            built_in.append(name)
            continue
        options = given(model) if callable(given) else given
        if not isinstance(options, Mapping):
            raise TypeError(f"{name!r} needs a dictionary of options, such as {{'difficulty': f}}.")
        own[name] = {"method": "baseline", **options}
        make_explainer(model, seed=seed, **own[name])  # Refuses bad options before any training.
    summaries = [run_one(dataset, seed, built_in).summary] if built_in else []
    for name, options in own.items():
        method = options.pop("method")
        run = run_one(dataset, seed, [method], **options)
        summaries.append(run.summary.assign(method=name))
    order = list(named)
    return pd.concat(summaries).sort_values("method", key=lambda names: names.map(order.index))


def _by_name(methods: Method | Iterable[Method]) -> dict[str, OwnMethod | None]:
    """Each method's options, or None for one of ours."""
    if isinstance(methods, str | Mapping) or not isinstance(methods, Iterable):
        methods = [methods]
    named: dict[str, OwnMethod | None] = {}
    for item in methods:
        if not isinstance(item, str | Mapping):
            raise TypeError(f"A method is a name or a dictionary {{name: options}}, not {item!r}.")
        new = item if isinstance(item, Mapping) else {check_method(item): None}
        if twice := named.keys() & new.keys():
            raise ValueError(f"`methods` names {twice.pop()!r} twice.")
        named |= new
    if not named:
        raise ValueError("`methods` is empty.")
    return named
