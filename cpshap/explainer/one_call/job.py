"""The stages of `explain`: train a surrogate, audit each group, and explain its other rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from cpshap.approximators.difference import (
    FEWEST_ORDERS_OF_A_REFERENCE,
    calls_an_order,
)
from cpshap.audit import AuditSize, audit_size
from cpshap.coalitions import batches
from cpshap.engine import Engine, Explanations
from cpshap.engine.auditing import audit
from cpshap.engine.truth import needs_exact_values
from cpshap.explainer.groups import Members
from cpshap.explainer.one_call.bill import Bill
from cpshap.explainer.one_call.work import Plan, Request, Rule, Work
from cpshap.explainer.with_surrogate import Steps, for_own_rows, least_doubt_for, within
from cpshap.game.cells import cell_hashes
from cpshap.game.codebook import Codebook
from cpshap.game.rows import RowsGame
from cpshap.game.surrogate import ImitatedGame
from cpshap.game.surrogate_training import MOST_CALLS, calls_to_train, train_surrogate
from cpshap.ledger import Ledger
from cpshap.reference import ReferenceValues
from cpshap.similarity import measure, to_angle

RANDOM_STREAM = 11  # Other parts draw from other streams of the same seed.
# Rows that are finished together. A failure keeps the finished ones.
PRECISE_ROWS_AT_ONCE = 32
ROWS_AT_ONCE = 256
# `calls_to_train` is for the first of these thresholds, and it grows no further after the second.
USUAL_THRESHOLD = 0.95
STRICTEST_ANGLE = to_angle(0.99)
# Under `max_calls`, the most that a stage may take of the calls that are left when it begins.
SURROGATES_SHARE = 0.3
SURROGATES_SHARE_WITHOUT_CLAIMS = 0.8
AUDITS_REFERENCE_SHARE = 0.4
AUDITS_STEPS_SHARE = 0.3


class Part(NamedTuple):
    """Some rows of one group. Without a rule, they all get the reference."""

    rows: np.ndarray
    rule: Rule | None


class Job:
    """One run of `explain`. It fills in `work`, and skips whatever that already holds."""

    def __init__(
        self, request: Request, game: RowsGame, ledger: Ledger, work: Work, bar: tqdm
    ) -> None:
        self.request = request
        self.threshold = request.min_similarity
        self.game = game
        self.ledger = ledger
        self.work = work
        self.bar = bar
        self.bill = Bill(ledger, bar, self.threshold)
        self.least_reference_calls = FEWEST_ORDERS_OF_A_REFERENCE * calls_an_order(game.n_features)

    def run(self, members: Members) -> None:
        groups = list(members.values())
        work = self.work
        work.plan = work.plan or self._plan(groups)
        engine = self._engine(work.plan)
        for index, size in enumerate(work.plan.audit_sizes):
            if size is not None and index not in work.rules:
                work.rules[index] = self._audit(engine, groups[index], size, index)

        originals = self._originals(groups)
        is_due = (originals == self.game.everyone) & ~work.is_audited
        parts = []
        for index, rows in enumerate(groups):
            parts += _in_parts(rows[is_due[rows]], work.rules.get(index))
        self._share_out(engine, parts, self.ledger.calls_left, forecasts=True)
        self._use_up_the_rest(engine, _in_parts(np.flatnonzero(work.is_audited), None) + parts)

        repeats = np.flatnonzero(originals != self.game.everyone)
        work.found.put(repeats, work.found.take(originals[repeats]))
        work.found.calls[repeats] = 0
        self.bar.update(len(repeats))
        self.bill.close(n_cut_short=work.is_cut_short[originals].sum())

    def _plan(self, groups: list[np.ndarray]) -> Plan:
        """Size the surrogate and the audits to the job, and to the calls that are allowed."""
        if self.game.is_compiled:
            return Plan(surrogate_calls=0, audit_sizes=[None] * len(groups))
        calls_left = self.ledger.calls_left
        # A stricter threshold makes every row dearer, and so repays a better surrogate.
        strictness = to_angle(USUAL_THRESHOLD) / max(to_angle(self.threshold), STRICTEST_ANGLE)
        wanted = calls_to_train(len(self.game.rows) * float(strictness) ** 2)
        surrogate_calls = min(wanted, SURROGATES_SHARE * calls_left)
        n_affordable = (calls_left - surrogate_calls) / self.least_reference_calls
        sizes = [self._audit_size(len(rows), n_affordable / len(groups)) for rows in groups]
        n_precise = sum(
            len(rows) if size is None else size.n_rows
            for rows, size in zip(groups, sizes, strict=True)
        )
        if n_precise > n_affordable:
            self.bill.warn(expected=wanted + n_precise * self.least_reference_calls)
            if not any(sizes):  # Nothing can be claimed, so the values may as well be good.
                surrogate_calls = SURROGATES_SHARE_WITHOUT_CLAIMS * calls_left
        return Plan(surrogate_calls=int(min(surrogate_calls, MOST_CALLS)), audit_sizes=sizes)

    def _audit_size(self, n_rows: int, n_affordable: float) -> AuditSize | None:
        if needs_exact_values(measure(self.request.similarity), self.threshold):
            return None
        most_rows = AUDITS_REFERENCE_SHARE * n_affordable
        return audit_size(n_rows, self.request.confidence, self.request.assurance, most_rows)

    def _engine(self, plan: Plan) -> Engine:
        work = self.work
        plain = Engine(self.game, similarity=self.request.similarity, seed=work.seed)
        if self.game.is_compiled:
            return plain
        codebook = Codebook.learn(self.game.rows, self.game.schema.background)
        if work.surrogate is None:
            self.bar.set_description(f"Training a surrogate on {plan.surrogate_calls:,} calls")
            work.surrogate = train_surrogate(self.game, codebook, plan.surrogate_calls, work.seed)
        return for_own_rows(plain, ImitatedGame(self.game, work.surrogate, codebook))

    def _audit(self, engine: Engine, rows: np.ndarray, size: AuditSize, index: int) -> Rule | None:
        """Draw the rows only now that the surrogate is fixed, and calibrate the steps on them."""
        work = self.work
        self.bar.set_description(f"Auditing {size.n_rows} rows")
        rng = np.random.default_rng([work.seed, RANDOM_STREAM, index])
        audited = np.sort(rng.choice(rows, size.n_rows, replace=False))
        work.is_audited[audited] = True
        assert work.plan is not None
        n_audits_left = sum(map(bool, work.plan.audit_sizes[index:]))
        calls_allowed = self.ledger.calls_left / n_audits_left
        self._share_out(engine, _in_parts(audited, None), AUDITS_REFERENCE_SHARE * calls_allowed)
        found = work.found.take(audited)
        if not found.recomputed.all():
            return None

        # The last step is fixed beforehand, such that every audited row could take it.
        calls_for_steps = AUDITS_STEPS_SHARE * calls_allowed
        assert isinstance(engine.approximator, Steps)
        steps = within(engine.approximator, self.game, calls_for_steps / size.n_rows)
        with self.ledger.allowing(calls_for_steps):
            limits = audit(
                replace(engine, approximator=steps),
                audited,
                reference=ReferenceValues(found.values, found.standard_errors, found.exact),
                size=size,
                threshold=self.threshold,
                least_doubt=least_doubt_for(self.threshold),
            )
        return Rule(limits, steps, calls_a_row=limits.mean_calls(self.threshold, found.calls))

    def _originals(self, groups: list[np.ndarray]) -> np.ndarray:
        """For each row, the position of the equal row of its group whose values it will get."""
        hashes = cell_hashes(self.game.rows).sum(axis=1)
        originals = self.game.everyone.copy()
        for rows in groups:
            rows = rows[np.argsort(~self.work.is_audited[rows], kind="stable")]
            _, firsts, places = np.unique(hashes[rows], return_index=True, return_inverse=True)
            originals[rows] = rows[firsts[places]]
        return np.where(self.work.is_audited, self.game.everyone, originals)

    def _share_out(
        self, engine: Engine, parts: list[Part], calls: float, forecasts: bool = False
    ) -> None:
        """Explain each part, within its rows' share of the calls that are still left."""
        work = self.work
        ceiling = self.ledger.calls + calls
        parts = [part for part in parts if not work.is_done[part.rows].all()]
        n_left = sum(len(part.rows) for part in parts)
        for index, part in enumerate(parts):
            if forecasts:
                self._forecast(parts[index:])
            with self.ledger.allowing((ceiling - self.ledger.calls) * len(part.rows) / n_left):
                found, is_cut_short = self._explain(engine, part)
            work.found.put(part.rows, found)
            work.is_cut_short[part.rows] = is_cut_short
            work.is_done[part.rows] = True
            n_left -= len(part.rows)
            self.bar.update(len(part.rows))
            if forecasts and is_cut_short.mean() > 1 / 2:
                self.bill.warn(expected=None)

    def _use_up_the_rest(self, engine: Engine, parts: list[Part]) -> None:
        """Some parts need less than their share. Their calls go to the rows that were cut short."""
        work = self.work
        for part in parts:
            rows = part.rows[work.is_cut_short[part.rows]]
            if len(rows):
                found, is_cut_short = self._explain(engine, Part(rows, part.rule))
                is_better = found.lower > work.found.lower[rows]
                work.found.put(rows[is_better], found.take(is_better))
                work.is_cut_short[rows] = is_cut_short
                if is_cut_short.any():
                    return

    def _explain(self, engine: Engine, part: Part) -> tuple[Explanations, np.ndarray]:
        """Also a flag for each row that fell short for lack of calls."""
        refusals = self.ledger.refusals
        if part.rule is None:
            found = engine.recompute(part.rows, self.threshold)
        else:
            engine = replace(engine, approximator=part.rule.steps)
            found = engine.explain(part.rows, part.rule.limits, self.threshold)
        return found, found.unsettled & (self.ledger.refusals > refusals)

    def _forecast(self, parts: list[Part]) -> None:
        """Show the expected total, once some rows have told what a row costs."""
        found = self.work.found
        precise_calls = found.calls[found.recomputed]
        if self.game.is_compiled or not len(precise_calls):
            self.bar.set_description("Explaining")
            return
        copies = sum(
            len(rows) * (precise_calls.mean() if rule is None else rule.calls_a_row)
            for rows, rule in parts
        )
        self.bill.expect(copies)


def _in_parts(rows: np.ndarray, rule: Rule | None) -> list[Part]:
    size = PRECISE_ROWS_AT_ONCE if rule is None else ROWS_AT_ONCE
    return [Part(rows[part], rule) for part in batches(len(rows), size)]
