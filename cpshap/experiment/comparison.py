"""The paper's experiment on a user's own table, with their own methods among ours."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone

from cpshap.datasets import Dataset, Splits, split
from cpshap.datasets.loading import from_table
from cpshap.difficulty import PAPER_METHODS, Difficulty
from cpshap.experiment.jobs import one_thread
from cpshap.experiment.outcomes import by_the_toolkit, make_explainer
from cpshap.experiment.runs import black_box, check_name, outcomes_of, summarise

Options = Mapping[str, object]  # For `ConformalExplainer`.
OwnMethod = Options | Callable[[Any], Options]  # A function gets the fitted model.
GivenMethod = str | Mapping[str, OwnMethod]


def compare(
    X: ArrayLike,
    y: ArrayLike,
    methods: GivenMethod | Iterable[GivenMethod] = PAPER_METHODS,
    seeds: int | Iterable[int] = (0,),
    *,
    model: object = None,
    name: str = "given",
) -> pd.DataFrame:
    """The paper's experiment on your table: one row of the results file for each seed and method.

    Each seed splits the rows 60/20/20, one-hot encodes and standardises them, and trains the model.
    The methods explain that model on those encoded rows, with zero for a masked feature. All the
    difficulties, the paper's and yours, share one FastSHAP and one regressor.

    Args:
        X: A DataFrame or 2-D array of at least 100 rows. Cells may be text, dates or missing.
        y: Each row's label, from two classes.
        methods: A list of our methods' names, and of dictionaries `{name: options}` for your own.
            The options go to `ConformalExplainer`, whose `method` is here `"baseline"` unless you
            give one. Where they need the fitted model, give a function that makes them from it:
            `{"mine": lambda model: {"explainer": ...}}`.
        seeds: One seed, or a list of them.
        model: An unfitted classifier, such as `MLPClassifier()`. The default is the paper's
            XGBoost. Each seed trains a copy, and sets any `random_state` that you left as None.
            If it has no `predict_proba`, its decision score takes the probability's place.
        name: What the results call this table, in their column `dataset`.
    """
    seeds = list(dict.fromkeys(seeds if isinstance(seeds, Iterable) else [seeds]))
    if not (seeds and all(isinstance(seed, Integral) and 0 <= int(seed) < 2**32 for seed in seeds)):
        raise ValueError(f"`seeds` must list whole numbers from 0, such as [0, 1, 2], not {seeds}.")
    named = _by_name(methods)
    if not (model is None or (hasattr(model, "fit") and not isinstance(model, type))):
        raise TypeError(f"`model` must be a classifier, such as `MLPClassifier()`, not {model!r}.")
    dataset = replace(from_table(X, y), name=name)
    with one_thread():
        summaries = [_compare(dataset, int(seed), named, model) for seed in seeds]
    return pd.concat(summaries, ignore_index=True)


def fitted_copy(model: Any, splits: Splits, seed: int) -> Any:
    """The user's model stays as it is. Any of its `random_state`s that is unset takes the seed."""
    model = clone(model, safe=False)
    if hasattr(model, "get_params"):
        unset = [name for name, value in model.get_params().items() if value is None]
        model.set_params(**{name: seed for name in unset if name.endswith("random_state")})
    model.fit(splits.train, splits.y_train)
    return model


def _compare(
    dataset: Dataset, seed: int, named: dict[str, OwnMethod | None], unfitted: object
) -> pd.DataFrame:
    """One seed's results, with a row for each method in the order of `named`."""
    splits = split(dataset, seed)
    model = black_box(splits) if unfitted is None else fitted_copy(unfitted, splits, seed)
    built_in = [name for name, given in named.items() if given is None]
    difficulties: dict[str, Difficulty] = {}
    others: dict[str, dict[str, Any]] = {}
    for name, given in named.items():
        if given is None:
            continue
        options: Any = given(model) if callable(given) else given
        if not isinstance(options, Mapping):
            raise TypeError(f"{name!r} needs a dictionary of options, such as {{'difficulty': f}}.")
        if options.keys() == {"difficulty"} and options["difficulty"] is not None:
            difficulties[name] = options["difficulty"]
        else:
            others[name] = {"method": "baseline", **options}
            make_explainer(model, seed=seed, **others[name])  # Refuses bad ones before training.
    outcomes = outcomes_of(splits, model, seed, built_in, difficulties)
    for name, options in others.items():
        [outcome] = by_the_toolkit(splits, model, seed, [options.pop("method")], **options)
        outcomes[name] = outcome._replace(name=name)
    return summarise(dataset, seed, splits, [outcomes[name] for name in named]).summary


def _by_name(methods: GivenMethod | Iterable[GivenMethod]) -> dict[str, OwnMethod | None]:
    """Each method's options, or None for one of ours."""
    if isinstance(methods, str | Mapping) or not isinstance(methods, Iterable):
        methods = [methods]
    named: dict[str, OwnMethod | None] = {}
    for item in methods:
        if not isinstance(item, str | Mapping):
            raise TypeError(f"A method is a name or a dictionary {{name: options}}, not {item!r}.")
        new = item if isinstance(item, Mapping) else {check_name(item): None}
        if twice := named.keys() & new.keys():
            raise ValueError(f"`methods` names {twice.pop()!r} twice.")
        named |= new
    if not named:
        raise ValueError("`methods` is empty.")
    return named
