"""What was promised about a result, and the same in words."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Promise:
    confidence: float
    measure: str
    min_similarity: float | None
    is_by_group: bool
    is_about_reference: bool = False  # And not about the true values.
    n_audited: int | None = None  # None for a calibrated explainer, which makes no audit.
    assurance: float | None = None

    @property
    def compared_with(self) -> str:
        return "the reference" if self.is_about_reference else "the true values"

    def __str__(self) -> str:
        similarity = f"{self.measure} similarity to {self.compared_with}"
        where = " in each group" if self.is_by_group else ""
        if self.min_similarity is None:
            return f"The {100 * self.confidence:g}% intervals are for their {similarity}{where}."
        may_fail = f"{100 * (1 - self.confidence):.6g}%"
        below = f"have a {similarity} below {self.min_similarity:g}"
        if self.n_audited is None:
            return f"On average, at most {may_fail} of such rows{where} {below}."
        if self.n_audited == 0:
            return (
                f"There was no audit: each row was sampled until its errors allowed a {similarity} "
                f"of at least {self.min_similarity:g}."
            )
        how_surely = "On average over the audit's draw"
        if self.assurance is not None:
            how_surely = f"With a probability of at least {100 * self.assurance:g}%"
        return (
            f"{self.n_audited:,} rows were audited. {how_surely}, at most {may_fail} of these "
            f"rows{where} {below}."
        )
