"""Each method is an approximator, a judge of its values, and perhaps a probe that both may read."""

from typing import Literal, NamedTuple

from cpshap.difficulty import DIFFICULTIES

ApproximatorKind = Literal["fastshap", "kernel", "guided", "own"]


class Method(NamedTuple):
    approximator: ApproximatorKind
    judge: str  # "learned", "quantile", or the paper's judge with the difficulty so named.
    has_probe: bool


TRAINED_METHODS = {
    **{name: Method("fastshap", name, has_probe=False) for name in DIFFICULTIES},
    "learned": Method("fastshap", "learned", has_probe=False),
    "cqr": Method("fastshap", "quantile", has_probe=False),
    "probe": Method("fastshap", "learned", has_probe=True),
    "kernel": Method("kernel", "learned", has_probe=True),
    "best": Method("guided", "learned", has_probe=True),
}
# `adaptive` has no step zero, and `surrogate` has one that needs neither a judge nor a reference.
METHODS = (*TRAINED_METHODS, "adaptive", "surrogate", "auto")


def check_method(method: str) -> str:
    if method not in METHODS:
        raise ValueError(f"Unknown method {method!r}. The known ones are: {', '.join(METHODS)}.")
    return method
