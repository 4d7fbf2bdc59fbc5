"""Saved explainers of format version 1, as version 2 with the constants of that release."""

from typing import Any

import numpy as np

from cpshap.explainer.guards import UsedRows
from cpshap.explainer.saved import version2
from cpshap.reference import Precision

# Each kind's tag in version 2, and the constants that version 2 stores after the same fields.
KINDS: dict[str, tuple[str, dict[str, object]]] = {
    "Calibration": ("calibration", {}),
    "Forecast": ("forecast", {}),
    "Neighbours": ("neighbours", {"k": 25, "gamma": 1.0}),
    "Encoder": ("encoder", {"farthest": 1e6}),
    "FastShap": ("fastshap", {}),
    "Fingerprint": ("fingerprint", {"checksums": {}}),
    "TrainingHashes": ("", {}),
    "Guided": (
        "probe network",
        {
            "rank_scale": 3.4,
            "first_scale": 0.3,
            "correction_scale": 0.1,
            "log_doubt_range": (-8, 4),
        },
    ),
    "LearnedJudge": ("learned judge", {"power": 0.7, "ridge": 1e-6}),
    "PaperJudge": ("paper judge", {"floor": 0.01}),
    "QuantileJudge": ("quantile judge", {"floor": 0.01, "ridge": 1e-6}),
    "ProbeKernelShap": ("probe kernelshap", {"ridge": 1e-6}),
    "Pipeline": ("fast step", {}),
    "Schema": ("schema", {"polars_types": None}),
}


def build(kind: str, stored: dict[str, Any]) -> object:
    if kind == "TrainingHashes":
        return UsedRows(stored["hashes"])
    tag, constants = KINDS[kind]
    if kind == "Pipeline":  # Only `best`'s network knew which features had mattered.
        everyone = np.ones(stored["probe"].shape[1], bool)
        constants = {"idle": ~getattr(stored["explainer"], "mattered", everyone)}
    return version2.build(tag, [*stored.values(), *constants.values()])


def upgrade(state: dict[str, Any]) -> dict[str, Any]:
    """Such a file has one baseline row, no groups, and no steps after its fast values."""
    settings = state["settings"]
    baseline = state["schema"].background if state["has_own_baseline"] else "mean"
    calibration = state["calibration"]
    limits = version2.limits(
        confidence=settings["confidence"],
        margin=calibration.margin(settings["confidence"]),
        rule=None,
        calibration=calibration,
        trace=None,
    )
    return {
        "settings": settings | {"baseline": baseline, "steps": False},
        "left_out": {},
        "schema": state["schema"],
        "cut": 1e-12,
        "compiled": state["compiled"],
        "precision": Precision(
            max_exact_features=12,
            first_coalitions=1024,
            max_coalitions=65_536,
            tolerance=0.05,
            max_passes=64,
        ),
        "fast": state["pipeline"],
        "sample": None,
        "fingerprint": state["fingerprint"],
        "training_rows": state["hashes"],
        "guarantees": {None: limits},
        "examples": None,
    }
