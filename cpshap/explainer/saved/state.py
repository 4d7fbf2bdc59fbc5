"""What a file holds of an explainer, and how `load` rebuilds the explainer from it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cpshap.approximators.growing import GrowingSample
from cpshap.engine import Limits
from cpshap.explainer.fitted import Fitted
from cpshap.explainer.guards import Fingerprint, UsedRows
from cpshap.explainer.judged import JudgedApproximator
from cpshap.explainer.saved.older import CHOOSERS
from cpshap.explainer.saved.proofs import ModelSignature, ResultProof
from cpshap.explainer.saved.without_rows import BlankedApproximator, cell_at, checksum, place_of
from cpshap.explainer.settings import Settings
from cpshap.explainer.training.data import TrainingData
from cpshap.explainer.training.trainer import Trainer
from cpshap.explainer.with_surrogate import Steps, steps_for
from cpshap.game.agreement import checked_game
from cpshap.game.building import compile_if_faithful, general_games, named_stand_ins
from cpshap.game.masking import TableGame, TreeGame
from cpshap.game.rows import RowsGame
from cpshap.game.schema import Schema, require_columns
from cpshap.game.surrogate import Surrogate
from cpshap.game.witnesses import witnesses
from cpshap.reference import Precision
from cpshap.similarity import measure
from cpshap.support.forms import Form


@dataclass(frozen=True)
class WithRows:
    """All that an explainer has of the user's table. A file that stands alone holds this."""

    schema: Schema
    rows: pd.DataFrame | None  # Those of `fit`. Files of versions 1 and 2 lack them.
    witnesses: pd.DataFrame
    training_rows: UsedRows
    step_zero: JudgedApproximator | None


@dataclass(frozen=True)
class WithoutRows:
    """What a default file holds in place of `WithRows`."""

    columns: list[Hashable]
    is_frame: bool  # Whether those names are the user's or the model's, and not ours.
    n_rows: int
    rows_checksum: str
    background_checksum: str | None  # Of a given `background=` with the rows, as it may be one row.
    baseline: list[object] | None  # The cells of a given `baseline=` row, or their places.
    step_zero: BlankedApproximator | None


@dataclass(frozen=True)
class State:
    settings: dict[str, Any]  # Those that are plain values.
    confidence: float
    functions: list[str]  # The settings that were functions, and must be given again.
    given_as: str | None  # "background" or "baseline", if the user gave rows as either.
    table: WithRows | WithoutRows
    stand_in_positions: np.ndarray | None  # Of the default background, in the rows of `fit`.
    limits: list[tuple[object, Limits]]  # By each group's label, or its place in the rows.
    precision: Precision
    sample: Steps | None  # None if the file's is of a version that no longer exists.
    output_version: int
    is_compiled: bool
    model_proof: ModelSignature
    result_proof: (
        ResultProof | None
    )  # It costs model calls, so `save` adds it and a pickle has none.
    surrogate: Surrogate | None = None  # It holds no cell: its codebook is made from the rows.


def to_state(
    fitted: Fitted, limits: Mapping[Hashable, Limits], confidence: float, with_rows: bool
) -> State:
    settings = vars(fitted.settings)
    functions = list(fitted.settings.functions)
    given_as = None
    for name in ("background", "baseline"):
        if not (settings[name] is None or np.isscalar(settings[name])):
            given_as = name
    plain = {name: settings[name] for name in settings.keys() - {"model", given_as, *functions}}
    plain["random_state"] = fitted.reference.seed
    plain["players"] = fitted.games[0].schema.named_players or None  # As checked at `fit`.
    rows = None if fitted.trainer is None else fitted.trainer.data.rows
    labels: list[object] = list(limits)
    table: WithRows | WithoutRows
    if with_rows:
        table = WithRows(
            schema=fitted.games[0].schema,
            rows=rows,
            witnesses=fitted.fingerprint.rows,
            training_rows=fitted.training_rows,
            step_zero=fitted.step_zero,
        )
    elif rows is None:
        raise ValueError(
            "This explainer comes from a file of version 1 or 2, whose stand-ins cannot be made "
            "again from `rows=`. Pass `with_rows=True` to keep them in the file, or fit again."
        )
    else:
        table = _without_rows(fitted, rows, given_as)
        labels = [place_of(label, rows, range(rows.shape[1])) for label in labels]
    return State(
        settings=dict(sorted(plain.items())),
        confidence=confidence,
        functions=functions,
        given_as=given_as,
        table=table,
        stand_in_positions=fitted.stand_in_positions,
        limits=list(zip(labels, limits.values(), strict=True)),
        precision=fitted.reference.precision,
        sample=fitted.steps,
        output_version=fitted.chooser.VERSION,
        is_compiled=isinstance(fitted.games[0], TreeGame),
        model_proof=ModelSignature.of(fitted),
        result_proof=None,
        surrogate=fitted.surrogate,
    )


def _without_rows(fitted: Fitted, rows: pd.DataFrame, given_as: str | None) -> WithoutRows:
    stand_ins = fitted.games[0].schema.background
    baseline = None
    if given_as == "baseline":
        baseline = [
            place_of(column.tolist()[0], rows, range(position, position + 1))
            for position, (_, column) in enumerate(stand_ins.items())
        ]
    blanked = None
    if fitted.step_zero is not None:
        blanked = BlankedApproximator.of(fitted.step_zero, RowsGame(fitted.games, rows))
    return WithoutRows(
        columns=rows.columns.tolist(),
        is_frame=fitted.games[0].schema.is_frame,
        n_rows=len(rows),
        rows_checksum=checksum(rows),
        background_checksum=checksum(stand_ins, rows) if given_as == "background" else None,
        baseline=baseline,
        step_zero=blanked,
    )


def from_state(
    state: State, name: str, model: object, given: Mapping[str, object], progress: bool
) -> tuple[Fitted, dict[Hashable, Limits]]:
    """Get the table back, then the games on it, then the trained parts, and check each in turn.

    `name` is the file's, and `given` holds the other arguments of `load` that are not None.
    """
    _require_what_is_left_out(state, name, given)
    if isinstance(state.table, WithoutRows):
        table = _from_rows(state, state.table, name, given)
    else:
        table = _checked_against_given(state.table, name, given)
    settings = _settings(state, table, model, given)
    games = _games(state, table, settings)
    seed = state.settings["random_state"]
    reference = settings.reference(games[0], seed, state.precision)
    trainer = None
    if table.rows is not None:
        trainer = Trainer(TrainingData(games, table.rows, reference, progress), settings)
    todays_sample: Steps = GrowingSample(seed)
    if state.surrogate is not None:
        todays_sample = steps_for(games[0], seed, measure(settings.similarity))
    fitted = Fitted(
        settings=settings,
        games=games,
        reference=reference,
        step_zero=table.step_zero,
        steps=state.sample or todays_sample,
        fingerprint=Fingerprint.take(games[0], table.witnesses),
        training_rows=table.training_rows,
        trainer=trainer,
        stand_in_positions=state.stand_in_positions,
        chooser=CHOOSERS[state.output_version],
        surrogate=state.surrogate,
    )
    state.model_proof.check(fitted)
    if isinstance(state.table, WithoutRows) and state.table.step_zero is not None:
        step_zero = state.table.step_zero.filled(checked_game(games, given["rows"]))
        fitted = replace(fitted, step_zero=step_zero)

    limits = {cell_at(label, table.rows): found for label, found in state.limits}
    has_its_sample = state.sample is not None  # False if this release has other steps.
    has_step_zero = fitted.step_zero is not None or fitted.surrogate is not None
    if not has_its_sample:
        # Today's sample was not calibrated, so only step zero is left before the reference.
        surviving = int(has_step_zero)
        limits = {key: replace(found, surviving_steps=surviving) for key, found in limits.items()}
    if state.result_proof is not None and (has_its_sample or has_step_zero):
        state.result_proof.check(fitted, name, only_first_step=not has_its_sample)
    return fitted, limits


def _settings(
    state: State, table: WithRows, model: object, given: Mapping[str, object]
) -> Settings:
    by_name: dict[str, Any] = state.settings | {option: given[option] for option in state.functions}
    if state.given_as is not None:
        by_name[state.given_as] = given.get(state.given_as, table.schema.background.copy())
    return Settings(model=model, **by_name)


def _games(state: State, table: WithRows, settings: Settings) -> list[TableGame]:
    try:
        games = general_games(
            settings.model,
            table.schema,
            table.witnesses,
            settings.target_class,
            settings.log_odds,
            CHOOSERS[state.output_version],
        )
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(
            f"The model fails on the rows that it was explained on ({error}). If it is another "
            "model, the guarantee no longer holds. If not, check the dtypes of `rows`."
        ) from error
    if state.is_compiled:
        return [compile_if_faithful(game, table.witnesses) for game in games]
    return games


def _require_what_is_left_out(state: State, name: str, given: Mapping[str, object]) -> None:
    needed = {option: f"the `{option}` function" for option in state.functions}
    if isinstance(state.table, WithoutRows):
        needed["rows"] = "the rows that `fit` was given"
        if state.given_as == "background":
            needed["background"] = "the background rows"
    if missing := [option for option in needed if option not in given]:
        raise ValueError(
            f"{name} does not hold {' or '.join(needed[option] for option in missing)}: pass "
            f"{' and '.join(f'`{option}=`' for option in missing)} to `load`."
        )
    if unwanted := given.keys() - {"rows", state.given_as, *state.functions}:
        raise ValueError(f"{name} was fitted without `{min(unwanted)}`: leave it out.")


def _from_rows(
    state: State, saved: WithoutRows, name: str, given: Mapping[str, object]
) -> WithRows:
    """What the file left out, made again from the user's rows."""
    columns = pd.Index(saved.columns)
    schema = Schema.read(given["rows"], columns if saved.is_frame else None)
    rows = schema.background
    if saved.is_frame:
        require_columns(rows.columns, columns, "given to fit")
        rows = rows[columns]
    else:
        rows = rows.set_axis([f"x{position}" for position in range(rows.shape[1])], axis=1)
        schema = replace(schema, form=Form("array")) if schema.is_frame else schema
    if len(rows) != saved.n_rows:
        raise ValueError(
            f"{name} was fitted with other `rows`: {saved.n_rows:,} of them, not {len(rows):,}."
        )
    _require_the_same(checksum(rows), saved.rows_checksum, name, "`rows`")
    schema = replace(schema, background=rows).with_players(state.settings["players"])
    if state.stand_in_positions is not None:
        stand_ins = rows.iloc[state.stand_in_positions]
    elif saved.baseline is not None:
        cells = [cell_at(place, rows) for place in saved.baseline]
        stand_ins = schema.conform(pd.DataFrame([cells], columns=rows.columns))
    else:
        stand_ins = named_stand_ins(schema, state.settings["baseline"], given.get("background"))
    if saved.background_checksum is not None:
        found = checksum(stand_ins, rows)
        _require_the_same(found, saved.background_checksum, name, "`background` rows")
    schema = schema.over(stand_ins)
    rows = schema.conform(rows)
    return WithRows(
        schema=schema,
        rows=rows,
        witnesses=witnesses(rows),
        training_rows=UsedRows.take(rows),
        step_zero=None,  # Filling its blanks needs the model, so `from_state` does that last.
    )


def _checked_against_given(saved: WithRows, name: str, given: Mapping[str, object]) -> WithRows:
    """A file that stands alone needs no rows. Any that are given must be its own."""
    schema = saved.schema
    if "background" in given:
        found = checksum(schema.conform(given["background"]))
        _require_the_same(found, checksum(schema.background), name, "`background` rows")
    if "rows" in given:
        rows = schema.conform(given["rows"])
        if saved.rows is None:  # An older file cannot tell, but `calibrate` can now refuse them.
            return replace(saved, training_rows=UsedRows.take(rows))
        _require_the_same(checksum(rows), checksum(saved.rows), name, "`rows`")
    return saved


def _require_the_same(found: str, expected: str, name: str, what: str) -> None:
    if found != expected:
        raise ValueError(
            f"{name} was fitted with other {what}. They must be the same rows in the same order, "
            "to the last digit: keep them in Parquet, since CSV loses digits and dtypes."
        )
