"""`explain` on a game of the user's choice, in place of a model and a table."""

from collections.abc import Hashable

import numpy as np

from cpshap.calls.ledger import Ledger
from cpshap.coalitions import Game, Items
from cpshap.game.items import ItemsGame
from cpshap.game.keys import NoContentError, item_keys, position_keys
from cpshap.game.segments import SegmentGame
from cpshap.reference import Precision

# Such a game has no surrogate, and its model is often slow. So it gets exact values at once only
# where they cost no more than the reference's first sample.
PRECISION = Precision(max_exact_features=10)
# One to see its scores, one to find its class, one with all players, and one with none.
CALLS_TO_CHECK_AN_ITEM = 4


def refuse_unsuitable(game: Game, **options: object) -> None:
    """`options` are those of `explain` that not every game takes, with None if not given."""
    is_ours = isinstance(game, SegmentGame)
    for name, given in options.items():
        if given is None:
            continue
        if not is_ours:
            raise ValueError(f"`{name}` is for a model. A game defines its own players and worths.")
        if name not in ("target_class", "log_odds"):
            instead = "segments" if name == "players" else "stand_in"
            raise ValueError(
                f"`{name}` is for tables. Give `{instead}=` to `{type(game).__name__}` instead."
            )


def items_with_keys(game: Game, items: Items, for_a_cache: bool) -> tuple[Items, np.ndarray]:
    """The items as the game will get them, and a number for each that only equal items share."""
    if isinstance(game, SegmentGame):
        segmented = game.segmented(items)
        return segmented, np.array([item.key for item in segmented], np.uint64)
    if not len(items):
        raise ValueError("There are no items.")
    if for_a_cache and game.n_stand_ins > 1:
        raise ValueError(
            "`cache` knows a masked copy by its content, and cannot see a game's own background. "
            "Pass the model itself with `background=`, or leave out `cache`."
        )
    try:
        return items, item_keys(items)
    except NoContentError:
        if for_a_cache:
            raise
        return items, position_keys(len(items))


def game_on_items(
    game: Game,
    items: Items,
    keys: np.ndarray,
    ledger: Ledger,
    *,
    target_class: Hashable,
    log_odds: bool,
) -> ItemsGame:
    if isinstance(game, SegmentGame):
        items = game.with_outputs(items, target_class, log_odds)
    return ItemsGame(game, items, keys, ledger)
