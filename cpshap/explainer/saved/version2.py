"""Saved explainers of format version 2, as today's state.

Such a file has made-up stand-ins and witnesses, and none of the rows of `fit`. It stores the fields
of a part in order, without their names.
"""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cpshap.conformal import Calibration
from cpshap.engine.limits import Limits
from cpshap.explainer.guards import UsedRows
from cpshap.explainer.saved import older, parts
from cpshap.explainer.saved.proofs import ModelSignature, ResultProof, blends, summarise
from cpshap.explainer.saved.state import State, WithRows
from cpshap.game.cells import row_hashes
from cpshap.game.schema import Schema
from cpshap.stopping import StoppingRule
from cpshap.support.forms import Form

WITHHELD = "(withheld "  # Begins the file's name for a category that few rows share.
# For each tag, today's names of its fields, in the order in which version 2 stored them.
FIELDS = {
    "calibration": "forecast true_similarity",
    "forecast": "centre difficulty angular",
    "neighbours": "inputs targets k gamma",
    "precision": "max_exact_features first_coalitions max_coalitions tolerance max_passes",
    "stopping rule": "thresholds limits stretch",
    "encoder": "levels has_gaps mean scale farthest",
    "fastshap": "weights unit",
    "growing sample": (
        "seed first_pairs last_pairs last_orders growth candidates order interaction trust noise "
        "floor refit_pairs caution last_chance proxy_pairs proxy_ridge"
    ),
    "probe network": (
        "weights knots mattered rank_scale first_scale correction_scale log_doubt_range"
    ),
    "own explainer": "function",
    "probe kernelshap": "ridge",
    "fast step": "encode probe approximator judge idle",
    "learned judge": "centres errors power ridge",
    "paper judge": "regressor difficulty null_values neighbours log_odds floor",
    "probe judge": "floor ridge",
    "quantile judge": "quantiles floor ridge",
}
NEW_TAGS = {"fast step": "judged approximator", "growing sample": "growing sample of version 2"}
APPROXIMATOR_VERSION = 1  # Of every approximator in such a file.


class StoredSchema(NamedTuple):
    background: pd.DataFrame  # Empty if the user gave one.
    is_frame: bool
    polars_types: list[str] | None


class StoredFingerprint(NamedTuple):
    rows: pd.DataFrame  # Without the columns for which no cells could be made up.
    outputs: np.ndarray
    checksums: dict[int, int]  # Of the model's attributes. The outputs are checked instead.


def limits(
    confidence: float,
    margin: float,
    rule: StoppingRule | None,
    calibration: Calibration | None,
    trace: tuple[np.ndarray, np.ndarray] | None,
) -> Limits:
    """That release took its reference for the true values, so these limits do too."""
    evidence = older.no_evidence()
    if calibration is not None:
        steps = None if trace is None else older.trace_of(*trace)
        evidence = older.evidence_of(calibration, calibration.true_similarity, steps)
    return older.LimitsOfVersion2(
        confidence=confidence,
        margin=margin,
        rule=rule,
        evidence=evidence,
        wants_steps=rule is not None or trace is not None,
        trusts_reference=True,
    )


# The kinds of part that version 3 does not have, each built from its fields in order.
RETIRED: dict[str, Callable[..., object]] = {
    "schema": StoredSchema,
    "fingerprint": StoredFingerprint,
    "training sketch": lambda *_: UsedRows(np.zeros(0, np.uint64)),
    "guarantee": limits,
}


def build(tag: str, in_order: list[object]) -> object:
    if tag in RETIRED:
        return RETIRED[tag](*in_order)
    by_name = dict(zip(FIELDS[tag].split(), in_order, strict=True))
    return parts.build(NEW_TAGS.get(tag, tag), APPROXIMATOR_VERSION, by_name)


@dataclass(frozen=True)
class SchemaWithUnnamedCategories(Schema):
    """The model reads a column's codes, and only the user's own dtype names all its categories."""

    def cast(self, column: pd.Series) -> pd.Series:
        known = getattr(self.background[column.name].dtype, "categories", pd.Index([]))
        is_unnamed = _is_unnamed(known)
        if is_unnamed.any():
            given = getattr(column.dtype, "categories", pd.Index([]))
            if len(given) == len(known) and (is_unnamed | (given == known)).all():
                return column
            if strangers := [cell for cell in column.dropna().unique() if cell not in known]:
                raise ValueError(
                    f"The saved file does not name the rare category {strangers[0]!r} of "
                    f"column {column.name!r}. Give it the categorical dtype that `fit` received."
                )
        return super().cast(column)


def _is_unnamed(categories: pd.Index) -> np.ndarray:
    return np.array([str(category).startswith(WITHHELD) for category in categories], bool)


def upgrade(stored: dict[str, Any], name: str, given: Mapping[str, object]) -> State:
    """`given` holds the arguments of `load`, since a user's background is not in the file."""
    settings = dict(stored["settings"])
    confidence = settings.pop("confidence")
    functions = [option for option in stored["left_out"] if option != "background"]
    schema = _schema(stored, name, given)
    given_as = "background" if "background" in stored["left_out"] else None
    if isinstance(settings["baseline"], pd.DataFrame):
        given_as = "baseline"
        del settings["baseline"]
    examples = stored["examples"]
    unstated: dict[str, object] = dict.fromkeys(
        ["background", "explainer", "difficulty", "players"]
    )
    unstated["trust_reference"] = False
    return State(
        settings=unstated | settings,
        confidence=confidence,
        functions=functions,
        given_as=given_as,
        table=WithRows(
            schema=schema,
            rows=None,
            witnesses=_completed(stored["fingerprint"].rows, schema),
            training_rows=stored["training_rows"],
            step_zero=stored["fast"],
        ),
        stand_in_positions=None,
        limits=list(stored["guarantees"].items()),
        precision=stored["precision"],
        sample=stored["sample"],
        output_version=1 if stored["cut"] else 2,  # Only version 1 cut its probabilities.
        is_compiled=stored["compiled"],
        model_proof=ModelSignature(blends(stored["fingerprint"].outputs), trees=None),
        result_proof=None if examples is None else _result_proof(examples),
    )


def _result_proof(examples: np.ndarray) -> ResultProof:
    """A row of `examples` has two steps' values, and then five numbers about their quality."""
    values, next_values = np.hsplit(examples[:, :-5], 2)
    centre, difficulty, doubt, next_doubt, similarity = examples[:, -5:].T
    summary = summarise(values, [centre, difficulty, doubt, similarity], next_values, next_doubt)
    return ResultProof(len(examples), summary, noise=np.zeros(summary.shape[1]))


def _schema(stored: dict[str, Any], name: str, given: Mapping[str, object]) -> Schema:
    background, is_frame, polars_types = stored["schema"]
    categorical = background.select_dtypes("category")
    has_unnamed = any(_is_unnamed(cells.cat.categories).any() for _, cells in categorical.items())
    kind = SchemaWithUnnamedCategories if has_unnamed else Schema
    schema = kind(background, Form("pandas" if is_frame else "array"))
    if "background" in stored["left_out"]:
        if "background" not in given:
            raise ValueError(f"{name} does not hold the background rows: pass `background=`.")
        background = schema.conform(given["background"]).reset_index(drop=True)
        # The checksum differs between pandas 2 and 3, so any stored results decide instead.
        checksum = zlib.crc32(row_hashes(background).tobytes())
        if stored["examples"] is None and checksum != stored["left_out"]["background"]:
            raise ValueError(f"{name} was fitted with other `background` rows, or another order.")
    form = schema.form if polars_types is None else _polars_form(background, polars_types)
    return kind(background, form)


def _polars_form(background: pd.DataFrame, type_names: list[str]) -> Form:
    import polars

    lost_in_pandas = {
        column: getattr(polars, type_name)
        for column, type_name in zip(background.columns, type_names, strict=True)
        if type_name in ("Date", "Boolean", "String") or "Int" in type_name
    }
    return Form.of(polars.from_pandas(background).cast(lost_in_pandas))


def _completed(rows: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """`rows` with the columns that they lack taken from the first background row."""
    first = schema.background.iloc[np.zeros(len(rows), int)].reset_index(drop=True)
    return schema.conform(
        pd.concat([rows, first.drop(columns=rows.columns)], axis=1)[first.columns]
    )
