"""`explain`: Shapley values for a batch of rows in one call, with a promise about that batch."""

from math import inf
from numbers import Real

from numpy.typing import ArrayLike

from cpshap.calls.cache import FilePath
from cpshap.calls.ledger import BATCH_SIZE, OutOfCalls, working
from cpshap.calls.progress import progress_bar
from cpshap.coalitions import Game
from cpshap.conformal import check_confidence
from cpshap.engine.core import check_threshold
from cpshap.explainer.groups import members_of
from cpshap.explainer.one_call import games
from cpshap.explainer.one_call.job import Job
from cpshap.explainer.one_call.planning import JobGame, Request
from cpshap.explainer.promise import Promise
from cpshap.explainer.result import Result, result_of
from cpshap.explainer.settings import check_seed
from cpshap.explainer.sizing import FEWEST_CALLS
from cpshap.explainer.subject import subject_of_items, subject_of_rows
from cpshap.explainer.untrained import column_order, game_without_fit
from cpshap.game.items import ItemsGame
from cpshap.game.players import NamedPlayers
from cpshap.game.segments import SegmentGame
from cpshap.game.witnesses import WITNESSES
from cpshap.similarity import Similarity, measure
from cpshap.support.forms import as_frame

CHECKS_A_WITNESS = 8


def explain(
    model: object,
    X: object,
    *,
    background: object = None,
    baseline: object = None,
    players: NamedPlayers | None = None,
    min_similarity: float = 0.95,
    confidence: float = 0.95,
    assurance: float | None = None,
    similarity: str | Similarity = "cosine",
    groups: ArrayLike | None = None,
    target_class: object = None,
    log_odds: bool = False,
    max_calls: int | None = None,
    batch_size: int = BATCH_SIZE,
    cache: FilePath | None = None,
    random_state: int | None = 0,
    progress: bool = True,
) -> Result:
    """Shapley values for the rows `X`, each with as many model calls as it needs.

    On average, at most `1 - confidence` of these rows have values that are less similar to the true
    ones than `min_similarity`. That assumes nothing about where the rows come from, because it is
    calibrated on an *audit*: rows drawn at random from `X` itself, which get precise values.

    A sum of trees that can be compiled gets exact values. Other compiled trees, and rows that are
    too few to repay an audit, all get a precise sample. The promise is then an estimate from those
    samples, and says so.

    Args:
        model: As in `ConformalExplainer`. Or a game: `cpshap.game.Words(model)` for texts,
            `cpshap.game.Patches(model)` for images, or any other `Game`.
        X: The rows to explain: a pandas or Polars DataFrame, an Arrow table, a 2-D array or a
            tensor, or one row. For a game, its items, each of which counts as a row.
        background: The rows over which a masked feature is averaged, such as 100 of the model's
            training rows.
        baseline: In place of a background, one row or one number. `"mean"` is the mean of `X`.
        players: Columns to mask together and to give one value, as in `ConformalExplainer`.
        min_similarity: The similarity to the true values that a row should reach.
        confidence: The share of the rows that should reach it.
        assurance: Make the promise hold for this batch with at least this probability, such as
            0.9, and not just on average over the audit's draw. The audit, or with no audit each
            row's sample, is then larger. The error bars are promised on average only.
        similarity: As in `ConformalExplainer`.
        groups: One label a row. Each group then has an audit, a promise and any `assurance` to
            itself.
        target_class: As in `ConformalExplainer`.
        log_odds: Explain a classifier's log-odds instead of its probability.
        max_calls: The most rows to send to the model. If that is too few for the promise, you are
            warned as soon as it is known. The rows that fall short are then marked `unsettled`, and
            their `lower` says what can still be claimed.
        batch_size: The most rows to send to the model at once.
        cache: The path of a file that keeps the model's outputs as they arrive. If the model fails
            or the process is killed, repeat the call: it gives the same result, and pays only for
            the checks and for what is missing. Without it, nothing outlives the call.
        random_state: The seed. No global random state is read or changed.
        progress: Show the stage, the calls so far and their expected total.
    """
    check_confidence(confidence)
    if min_similarity is None:
        raise ValueError("`min_similarity` must be a number, such as 0.95.")
    check_threshold(min_similarity, measure(similarity))
    if not (assurance is None or (isinstance(assurance, Real) and 0 < assurance < 1)):
        raise ValueError(
            f"`assurance` must lie strictly between 0 and 1, such as 0.9, not {assurance!r}."
        )
    check_seed(random_state)
    batch_size = _count(batch_size, "batch_size")
    ceiling = inf if max_calls is None else _count(max_calls, "max_calls")
    if isinstance(model, Game):
        games.refuse_unsuitable(
            model,
            background=background,
            baseline=baseline,
            players=players,
            target_class=target_class,
            log_odds=log_odds or None,
        )
        items, keys = games.items_with_keys(model, X, for_a_cache=cache is not None)
    else:
        items = as_frame(X)
        if max_calls is not None:
            _require_calls_to_begin(max_calls, len(items), background)
    members = members_of(groups, X, len(items))
    request = Request(
        min_similarity=float(min_similarity),
        confidence=float(confidence),
        assurance=assurance,
        similarity=similarity,
        random_state=random_state,
    )

    def checked_game() -> JobGame:
        if isinstance(model, Game):
            return games.game_on_items(
                model, items, keys, ledger, target_class=target_class, log_odds=log_odds
            )
        return game_without_fit(
            model,
            X,
            background=background,
            baseline=baseline,
            players=players,
            target_class=target_class,
            log_odds=log_odds,
        )

    with working(
        model.model if isinstance(model, SegmentGame) else model,
        progress=progress,
        cache=cache,
        random_state=random_state,
        batch_size=batch_size,
        ceiling=ceiling,
    ) as ledger:
        try:
            game = checked_game()
            with progress_bar(progress, "", total=len(items), unit="row") as bar:
                job = Job(request, game, ledger, bar)
                job.run(list(members.values()))
        except OutOfCalls:
            rest = " and training a surrogate"
            if isinstance(model, Game):
                rest = f", which takes about {games.CALLS_TO_CHECK_AN_ITEM} calls for each item"
            raise ValueError(
                f"`max_calls={ceiling}` does not pay for checking the model{rest}. Raise it."
            ) from None
    unaudited = [rows for rows in members.values() if not job.is_audited[rows].any()]
    is_a_claimed_sample = ~job.found.exact & ~job.found.unsettled
    promise = Promise(
        confidence=request.confidence,
        measure=measure(similarity).name,
        min_similarity=request.min_similarity,
        is_by_group=groups is not None,
        n_audited=int(job.is_audited.sum()),
        n_estimated=sum(is_a_claimed_sample[rows].sum() for rows in unaudited),
        assurance=assurance,
        ran_out_of_calls=bool(job.is_cut_short.any()),
    )
    if isinstance(game, ItemsGame):
        subject = subject_of_items(game, X, has_choice=target_class == "predicted")
        method = "adaptive"
    else:
        subject = subject_of_rows(game, column_order(X, game))
        method = "compiled trees" if game.is_compiled else "surrogate"
    return result_of(
        job.found,
        subject,
        promise,
        method,
        total_calls=ledger.calls_made,
        audited=job.is_audited,
        for_importance=job.for_importance,
    )


def _count(number: object, name: str) -> int:
    """A float such as 1e6 will do, if it is whole."""
    if not (isinstance(number, Real) and float(number) >= 1 and float(number).is_integer()):
        raise ValueError(f"`{name}` must be a whole number from 1, not {number!r}.")
    return int(float(number))


def _require_calls_to_begin(max_calls: int, n_rows: int, background: object) -> None:
    """Refuse before any call, if there could be no values at all."""
    n_stand_ins = 1 if background is None else len(as_frame(background))
    checks = 2 * (n_rows + n_stand_ins) + CHECKS_A_WITNESS * min(n_rows, WITNESSES)
    needed = checks + 2 * FEWEST_CALLS
    if max_calls < needed:
        raise ValueError(
            f"`max_calls` is {max_calls:,.0f}, but it takes at least {needed:,} calls just to "
            "check the model on these rows and to get any values at all."
        )
