"""The options of a `ConformalExplainer` that must not change after `fit`."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any, Self

import numpy as np

from cpshap.coalitions import Game
from cpshap.difficulty import Case
from cpshap.explainer.guards import CHANGED
from cpshap.explainer.methods import check_method
from cpshap.game.building import refuse_game
from cpshap.game.players import NamedPlayers
from cpshap.reference import Precision, Reference
from cpshap.similarity import Similarity, measure

FUNCTIONS = ("explainer", "similarity", "difficulty")  # The settings that may be functions.


def check_seed(seed: object) -> None:
    if not (seed is None or (isinstance(seed, Integral) and int(seed) >= 0)):
        raise ValueError(f"`random_state` must be an integer from 0 or None, not {seed!r}.")


def seed_from(random_state: int | None) -> int:
    """A new seed if none was given."""
    return int(np.random.default_rng().integers(2**32) if random_state is None else random_state)


@dataclass(frozen=True, eq=False)
class Settings:
    """`ConformalExplainer` describes each one."""

    model: object
    method: str
    similarity: str | Similarity
    target_class: object
    background: object
    baseline: object
    players: NamedPlayers | None
    explainer: Callable[[Any], Any] | None
    difficulty: Callable[[Case], np.ndarray] | None
    log_odds: bool
    steps: bool
    reference_coalitions: int | None
    trust_reference: bool
    random_state: int | None

    @classmethod
    def of(cls, explainer: object) -> Self:
        """Read them from the explainer's attributes, and refuse any that make no sense."""
        settings = cls(**{field.name: getattr(explainer, field.name) for field in fields(cls)})
        refuse_game(settings.model)
        check_method(settings.method)
        measure(settings.similarity)
        check_seed(settings.random_state)
        for name in ("explainer", "difficulty"):
            function = getattr(settings, name)
            if not (function is None or callable(function)):
                raise TypeError(f"`{name}` must be a function, not {function!r}.")
            if function is not None and settings.method == "surrogate":
                raise ValueError(
                    f"The method 'surrogate' makes and judges its own values, so it takes no "
                    f"`{name}`. Leave out `method`, or name another."
                )
        return settings

    @property
    def functions(self) -> dict[str, object]:
        """The user's own functions, by the name of their setting."""
        return {name: getattr(self, name) for name in FUNCTIONS if callable(getattr(self, name))}

    def name_of(self, function: object) -> str:
        """The setting that holds this function. A file holds its name in its place."""
        for name, own in self.functions.items():
            if own is function:
                return name
        kind = type(function).__name__
        raise TypeError(f"Cannot save {function!r}: convert {kind} cells to text first.")

    def chosen_method(self, is_compiled: bool) -> str:
        """What `"auto"` stands for. A surrogate saves calls, and compiled trees make none."""
        if self.method != "auto":
            return self.method
        has_own_parts = self.explainer is not None or self.difficulty is not None
        return "best" if is_compiled or has_own_parts else "surrogate"

    def reference(self, game: Game, seed: int, precision: Precision | None = None) -> Reference:
        """The one for training. The paper's has no formula for trees."""
        uses_formula = not self.trust_reference
        return Reference(game, seed, self.reference_coalitions, precision, uses_formula)

    def require_unchanged_in(self, explainer: object) -> None:
        for name, then in vars(self).items():
            now = getattr(explainer, name)
            if now is then or (np.isscalar(now) and np.isscalar(then) and now == then):
                continue
            if name == "model":
                raise ValueError(CHANGED)
            raise ValueError(
                f"`{name}` has changed since `fit`. Change it back, or call `fit` again."
            )
