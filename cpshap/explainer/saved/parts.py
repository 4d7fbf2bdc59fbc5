"""The classes that a file may hold, each under a tag that never changes.

A part is a dataclass, and is stored as its tag and its fields by name. So a class may move or be
renamed, and its fields may be reordered. An approximator also has a `VERSION`, which is stored with
it and must be raised whenever a change to the code changes its results.
"""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pkgutil import resolve_name

# By name, so that a file without a network does not load torch.
PARTS = {
    "calibration": "conformal:Calibration",
    "forecast": "conformal:Forecast",
    "neighbours": "difficulty:Neighbours",
    "precision": "reference:Precision",
    "stopping rule": "stopping:StoppingRule",
    "form": "support.forms:Form",
    "columns": "game.schema:Schema",
    "surrogate": "game.surrogate:Surrogate",
    "surrogate trees": "game.surrogate_trees:Trees",
    "surrogate network": "game.surrogate_network:Network",
    "difference sample": "approximators.difference:DifferenceSample",
    "encoder": "game.encoding:Encoder",
    "fastshap": "approximators.fastshap:ObservingFastShap",
    "growing sample": "approximators.growing:GrowingSample",
    "probe network": "approximators.guided:ProbeNetwork",
    "own explainer": "approximators.own:OwnExplainer",
    "probe kernelshap": "approximators.probe:ProbeKernelShap",
    "evidence": "engine.limits:Evidence",
    "limits": "engine.limits:Limits",
    "trace": "engine.limits:Trace",
    "judged approximator": "explainer.judged:JudgedApproximator",
    "training rows": "explainer.guards:UsedRows",
    "learned judge": "explainer.judges:LearnedJudge",
    "paper judge": "explainer.judges:PaperJudge",
    "probe judge": "explainer.judges:ProbeJudge",
    "quantile judge": "explainer.judges:QuantileJudge",
    "model proof": "explainer.saved.proofs:ModelSignature",
    "result proof": "explainer.saved.proofs:ResultProof",
    "state": "explainer.saved.state:State",
    "with rows": "explainer.saved.state:WithRows",
    "without rows": "explainer.saved.state:WithoutRows",
    "blanked approximator": "explainer.saved.without_rows:BlankedApproximator",
    "place": "explainer.saved.without_rows:Place",
    "columns of version 2": "explainer.saved.version2:SchemaWithUnnamedCategories",
    "limits of version 2": "explainer.saved.older:LimitsOfVersion2",
    "growing sample of version 2": "explainer.saved.older:SampleOfVersion2",
}
TAGS = {f"cpshap.{place}": tag for tag, place in PARTS.items()}
# If one of these has changed, the reference takes over its work. Nothing can replace step zero.
REPLACEABLE = ("growing sample", "growing sample of version 2", "difference sample")


class OtherVersionError(Exception):
    """A file's fast approximator is of a version that this code does not have."""


def describe(item: object) -> tuple[str, int | None, dict[str, object]] | None:
    """The tag, the version if it has one, and the fields of a part. None for any other object."""
    tag = TAGS.get(f"{type(item).__module__}:{type(item).__name__}")
    if tag is None or not is_dataclass(item):
        return None
    by_name = {field.name: getattr(item, field.name) for field in fields(item)}
    return tag, getattr(item, "VERSION", None), by_name


def build(tag: str, version: int | None, by_name: Mapping[str, object]) -> object:
    """The part with these fields. A replaceable approximator of another version becomes None."""
    kind = resolve_name(f"cpshap.{PARTS[tag]}")
    if getattr(kind, "VERSION", version) == version:
        return kind(**by_name)
    if tag in REPLACEABLE:
        return None
    raise OtherVersionError(f"version {version} of the {tag}, and this cpshap has {kind.VERSION}")
