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
    n_estimated: int = 0  # The rows whose claim rests on their own sample, with no audit.
    assurance: float | None = None
    ran_out_of_calls: bool = False

    @property
    def compared_with(self) -> str:
        return "the reference" if self.is_about_reference else "the true values"

    def in_words(self, n_rows: int, n_unsettled: int, n_without_effect: int, noun: str) -> str:
        """`noun` is what one item is called, such as "row"."""
        if not n_unsettled:
            return self._for_settled_rows(noun)
        cap = "`max_calls`" if self.ran_out_of_calls else "Sampling"
        shortfall = (
            f"{cap} could not vouch for a {self.measure} similarity of {self.min_similarity:g} in "
            f"{n_unsettled:,} of the {noun}s. They are marked `unsettled`, and only their `lower` "
            "is claimed."
        )
        if n_without_effect:
            shortfall += (
                f" In {n_without_effect:,} of them no masked copy changed the output, so their "
                "true values are zero or too rare for a sample to find."
            )
        if n_unsettled == n_rows:
            return shortfall
        rest = self._for_settled_rows(noun)
        return f"{shortfall} The rest of this promise leaves them out. {rest}"

    def _for_settled_rows(self, noun: str) -> str:
        similarity = f"{self.measure} similarity to {self.compared_with}"
        by_group = " That holds for each group by itself." if self.is_by_group else ""
        if self.min_similarity is None:
            return f"The {100 * self.confidence:g}% intervals are for their {similarity}.{by_group}"
        may_fail = f"{100 * (1 - self.confidence):.6g}%"
        below = f"have a {similarity} below {self.min_similarity:g}.{by_group}"
        if self.n_audited is None:
            return f"On average, at most {may_fail} of such {noun}s {below}"
        if not (self.n_audited or self.n_estimated):
            return "The values are exact, so there was no audit."
        how_surely = "on average over the audit's draw" if self.n_audited else "on average"
        if self.assurance is not None:
            how_surely = f"with a probability of at least {100 * self.assurance:g}%"
        claim = f"{how_surely}, at most {may_fail} of all the {noun}s {below}"
        if not self.n_audited:
            return (
                f"There was no audit, so this is an estimate from each {noun}'s own sample, and no "
                f"guarantee: {claim}"
            )
        audited = f"The audit took {self.n_audited:,} {noun}s. {claim[0].upper()}{claim[1:]}"
        if not self.n_estimated:
            return audited
        return (
            f"{audited} For {self.n_estimated:,} {noun}s in groups with no audit, that is only an "
            "estimate from their own samples."
        )
