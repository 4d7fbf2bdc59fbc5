"""How many rows of a batch to audit, and how many of those may fail. Chapter 15 has the proofs.

The audit calibrates a stopping rule on rows drawn at random from the batch itself. The rule's limit
is the `rank`-th lowest of their scores, and any other row can fail only if its score is below that.
"""

from fractions import Fraction
from math import ceil, floor, inf
from typing import NamedTuple

import numpy as np
from scipy.stats import hypergeom

from cpshap.conformal import check_confidence

# A higher rank makes the limit steadier, and the audit dearer. At rank 1, one audit in eight would
# leave twice the promised share of rows below the threshold.
LOWEST_RANK = 2
HIGHEST_RANK = 9
RANK_OVER_ROOT_OF_ROWS = 1 / 16  # The rank grows with the root of the batch's size.
# One of the failures that the confidence allows is kept for rows that `max_calls` cuts short.
SPARE_RANKS = 1
# An audit spares the other rows their reference. On an easy model that repays it almost at once,
# so a lower share would make a batch just too small for one cost far more than a larger batch.
LARGEST_SHARE = 0.8
LARGEST_SHARE_FOR_A_HIGHER_RANK = 0.25
MOST_GROWTH_FOR_ASSURANCE = 10  # Times the rows that the promise on average needs.


class AuditSize(NamedTuple):
    n_rows: int
    rank: int

    @property
    def rule_confidence(self) -> float:
        """The confidence at which calibration takes this rank. It is above the user's."""
        return 1 - self.rank / (self.n_rows + 1)


def audit_size(
    n_batch: int, confidence: float, assurance: float | None = None, most_rows: float = inf
) -> AuditSize | None:
    """The audit for a batch of this size, or None if the batch is too small to repay one.

    >>> audit_size(4000, confidence=0.95)
    AuditSize(n_rows=99, rank=4)
    >>> audit_size(4000, confidence=0.95, assurance=0.9)
    AuditSize(n_rows=129, rank=4)
    """
    may_fail = 1 - check_confidence(confidence)
    wanted = int(np.clip(round(RANK_OVER_ROOT_OF_ROWS * n_batch**0.5), LOWEST_RANK, HIGHEST_RANK))
    for rank in range(wanted, LOWEST_RANK - 1, -1):
        fewest = ceil((rank + SPARE_RANKS) / may_fail) - 1
        share = LARGEST_SHARE if rank == LOWEST_RANK else LARGEST_SHARE_FOR_A_HIGHER_RANK
        most = floor(min(share * n_batch, MOST_GROWTH_FOR_ASSURANCE * (fewest + 1), most_rows))
        sizes = np.arange(fewest, most + 1)
        if assurance is not None and len(sizes):
            sizes = sizes[chance_of_too_many(n_batch, sizes, rank, may_fail) <= 1 - assurance]
        if len(sizes):
            return AuditSize(int(sizes[0]), rank)
    return None


def chance_of_too_many(
    n_batch: int, n_audited: np.ndarray, rank: int, may_fail: Fraction
) -> np.ndarray:
    """The chance that a larger share of the batch than `may_fail` scores below the limit.

    That happens only if the batch's `allowed + rank` lowest scores hold fewer than `rank` audited
    rows. The draw is at random, so that count is hypergeometric.
    """
    allowed = floor(may_fail * n_batch)
    return hypergeom.cdf(rank - 1, n_batch, min(allowed + rank, n_batch), n_audited)
