"""The stages of `explain`: train a surrogate, audit each group, and explain its other rows.

Only a table has a surrogate. The items of any other game count as rows, and skip that stage.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from cpshap.approximators.growing import GrowingSample
from cpshap.calls.ledger import Ledger, within_budget
from cpshap.coalitions import batches
from cpshap.engine import Engine, Explanations, Limits
from cpshap.explainer.importance import Audited
from cpshap.explainer.one_call import games, planning
from cpshap.explainer.one_call.bill import Bill
from cpshap.explainer.one_call.planning import JobGame, Request
from cpshap.explainer.settings import seed_from
from cpshap.explainer.sizing import growing_surrogates
from cpshap.explainer.with_surrogate import (
    Steps,
    affordable_steps,
    for_training_rows,
    least_doubt_for,
)
from cpshap.game.codebook import Codebook
from cpshap.game.items import ItemsGame
from cpshap.reference import ITEMS_A_FORMULA, ReferenceValues
from cpshap.stopping.audit import AuditSize

RANDOM_STREAM = 11  # Other parts draw from other streams of the same seed.
# Rows that are finished together, and that share their calls under `max_calls`.
ROWS_A_PART = 256
REFERENCE_ROWS_A_PART = 32


class Findings(NamedTuple):
    """What one group's audit found, and the steps that it holds for."""

    limits: Limits
    steps: Steps
    expected_calls_a_row: float


class Part(NamedTuple):
    """Some rows of one group. Without an audit's findings, they all get the reference."""

    rows: np.ndarray
    findings: Findings | None


def draw_audit(game: JobGame, rows: np.ndarray, count: int, seed: int) -> np.ndarray:
    """The draw depends on the batch too, or the same positions would be left out every day."""
    rng = np.random.default_rng([seed, RANDOM_STREAM, game.checksum, rows[0]])
    return np.sort(rng.choice(rows, count, replace=False))


class Job:
    """One run of `explain`. It fills in `found`, three flags for each row, and `for_importance`."""

    def __init__(self, request: Request, game: JobGame, ledger: Ledger, bar: tqdm) -> None:
        self.request = request
        self.threshold = request.min_similarity
        self.game = game
        self.ledger = ledger
        self.seed = seed_from(request.random_state)
        n_rows = len(game.everyone)
        self.found = Explanations.zeros(n_rows, game.count_features(game.everyone).max())
        self.is_done = np.zeros(n_rows, bool)
        self.is_audited = np.zeros(n_rows, bool)
        self.is_cut_short = np.zeros(n_rows, bool)  # By `max_calls`.
        self.for_importance: Audited | None = None
        self.bar = bar
        self.bill = Bill(ledger, bar, self.threshold, max_calls=ledger.ceiling)

    def run(self, groups: list[np.ndarray]) -> None:
        """`groups` holds the positions of each group's rows."""
        group_sizes = [len(rows) for rows in groups]
        engine = self._engine(group_sizes)
        sizes = planning.audit_sizes(self.request, self.game, group_sizes, self.ledger.calls_left)

        findings: list[Findings | None] = [None] * len(groups)
        for index, size in enumerate(sizes):
            if size is not None:
                n_audits_left = sum(later is not None for later in sizes[index:])
                calls = self.ledger.calls_left / n_audits_left
                findings[index] = self._audit(engine, groups[index], size, calls)

        originals = self._originals(groups)
        is_due = (originals == self.game.everyone) & ~self.is_audited
        parts = []
        for rows, own_findings in zip(groups, findings, strict=True):
            parts += self._in_parts(rows[is_due[rows]], own_findings)
        self.bill.begin("Explaining")
        self._share_out(engine, parts, self.ledger.calls_left, updates_bill=True)
        audited_parts = self._in_parts(np.flatnonzero(self.is_audited), None)
        self._use_up_the_rest(engine, audited_parts + parts)

        repeats = np.flatnonzero(originals != self.game.everyone)
        self.found.put(repeats, self.found.take(originals[repeats]))
        self.found.calls[repeats] = 0
        self.is_cut_short = self.is_cut_short[originals]
        # An audited row took every step, so it cannot show the errors of a row that was cut short.
        if self.is_audited.any() and not self.is_cut_short.any():
            self.for_importance = self._for_importance(engine, groups, findings, originals)
        self.bar.update(self.bar.total - self.bar.n)
        self.bill.close(n_cut_short=self.is_cut_short.sum())

    def _engine(self, group_sizes: list[int]) -> Engine:
        game = self.game
        plain = Engine(game, similarity=self.request.similarity, seed=self.seed)
        if game.is_compiled:
            return plain
        calls = self.ledger.calls_left
        demand = planning.demand_of(self.request, game, group_sizes, calls)
        least_calls = demand.n_references * planning.least_reference_calls(game)
        if least_calls > calls:
            self.bill.warn(expected=None)
        if isinstance(game, ItemsGame):
            self.bill.expect(least_calls, how="at least")
            return replace(plain, approximator=GrowingSample(self.seed), precision=games.PRECISION)

        self.bill.begin("Training a surrogate")
        codebook = Codebook.learn(game.rows, game.schema.background)
        most_calls = planning.SURROGATES_SHARE * calls
        how = "about" if plain.measure.name == "cosine" else "at least"  # A ranking costs more.
        for stage in growing_surrogates(game, codebook, demand, self.seed, most_calls):
            self.bill.expect(stage.expected_copies, how)
        return for_training_rows(plain, stage.game, self.threshold)

    def _audit(
        self, engine: Engine, rows: np.ndarray, size: AuditSize, calls: float
    ) -> Findings | None:
        """Draw the rows only now that the surrogate is fixed, and calibrate the steps on them.

        If `calls` run out before the audit has what it needs, the group has no findings.
        """
        self.bill.begin(f"Auditing {size.n_rows} rows")
        audited = draw_audit(self.game, rows, size.n_rows, self.seed)
        with self.ledger.allowing(planning.AUDITS_REFERENCE_SHARE_AT_MOST * calls):
            usual = planning.AUDITS_REFERENCE_SHARE * calls
            least = size.n_rows * planning.least_reference_calls(self.game)
            self._share_out(engine, self._in_parts(audited, None), max(usual, least))
        found = self.found.take(audited)
        if not found.recomputed.all():
            return None

        # The last step is fixed beforehand, such that every audited row could take it.
        calls_for_steps = planning.AUDITS_STEPS_SHARE * calls
        assert isinstance(engine.approximator, Steps)
        steps = affordable_steps(engine.approximator, self.game, calls_for_steps / size.n_rows)
        with within_budget(), self.ledger.allowing(calls_for_steps):
            limits = replace(engine, approximator=steps).calibrate(
                audited,
                size.rule_confidence,
                reference=ReferenceValues(found.values, found.standard_errors, found.exact),
                least_doubt=least_doubt_for(self.threshold),
                min_similarity=self.threshold,
            )
            self.is_audited[audited] = True
            return Findings(limits, steps, limits.mean_calls(self.threshold, found.calls))
        return None

    def _originals(self, groups: list[np.ndarray]) -> np.ndarray:
        """For each row, the position of the equal row of its group whose values it will get.

        That is an audited row if there is one. An audited row always keeps its own values.
        """
        keys = self.game.keys
        originals = self.game.everyone.copy()
        for rows in groups:
            audited_first = rows[np.argsort(~self.is_audited[rows], kind="stable")]
            _, firsts, places = np.unique(
                keys[audited_first], return_index=True, return_inverse=True
            )
            originals[audited_first] = audited_first[firsts[places]]
        return np.where(self.is_audited, self.game.everyone, originals)

    def _for_importance(
        self,
        engine: Engine,
        groups: list[np.ndarray],
        findings: list[Findings | None],
        originals: np.ndarray,
    ) -> Audited:
        """Explain the audited rows as any others. Their steps are in the memo, and cost no call."""
        rough_values = self.found.values.copy()
        stands_for = np.ones(len(originals))
        for rows, own_findings in zip(groups, findings, strict=True):
            if own_findings is not None:
                is_audited = self.is_audited[rows]
                stands_for[rows] = is_audited / is_audited.mean()
                for part in self._in_parts(rows[is_audited], own_findings):
                    values = self._explain(engine, part)[0].values
                    rough_values[part.rows, : values.shape[1]] = values
        return Audited(rough_values[originals], stands_for)

    def _share_out(
        self, engine: Engine, parts: list[Part], calls: float, updates_bill: bool = False
    ) -> None:
        """Explain each part. `calls` go evenly to the rows, and what one part saves to the next."""
        ceiling = self.ledger.calls + calls
        parts = [Part(rows[~self.is_done[rows]], findings) for rows, findings in parts]
        parts = [part for part in parts if len(part.rows)]
        n_left = sum(len(part.rows) for part in parts)
        for index, part in enumerate(parts):
            if updates_bill:
                self._show_expected_calls(parts[index:])
            with self.ledger.allowing((ceiling - self.ledger.calls) * len(part.rows) / n_left):
                found, is_cut_short = self._explain(engine, part)
            self.found.put(part.rows, found)
            self.is_cut_short[part.rows] = is_cut_short
            self.is_done[part.rows] = True
            n_left -= len(part.rows)
            self.bar.update(len(part.rows))
            if is_cut_short.mean() > 1 / 2:
                self.bill.warn(expected=None)

    def _use_up_the_rest(self, engine: Engine, parts: list[Part]) -> None:
        """Some parts need less than their share. Their calls go to the rows that were cut short."""
        for rows, findings in parts:
            rows = self._try_again(engine, Part(rows[self.is_cut_short[rows]], findings))
            if len(rows):  # The calls have nearly run out, so later parts get none.
                self._try_ever_fewer(engine, Part(rows, findings))
                return

    def _try_ever_fewer(self, engine: Engine, part: Part) -> None:
        """A step is taken by all of a part's rows or by none, so half may still afford it."""
        rows = part.rows
        while len(rows) > 1:
            half = rows[: len(rows) // 2]
            still_short = self._try_again(engine, Part(half, part.findings))
            rows = still_short if len(still_short) else rows[len(half) :]

    def _try_again(self, engine: Engine, part: Part) -> np.ndarray:
        """Keep the new values where more can be claimed of them. Return the rows still short."""
        if not len(part.rows):
            return part.rows
        found, is_cut_short = self._explain(engine, part)
        is_better = found.lower > self.found.lower[part.rows]
        self.found.put(part.rows[is_better], found.take(is_better))
        self.is_cut_short[part.rows] = is_cut_short
        return part.rows[is_cut_short]

    def _explain(self, engine: Engine, part: Part) -> tuple[Explanations, np.ndarray]:
        """Also flag the rows that were cut short: the unsettled ones, if a call was refused."""
        refusals = self.ledger.refusals
        if part.findings is None:
            found = engine.recompute(part.rows, self.threshold, self.request.confidence_a_row)
        else:
            engine = replace(engine, approximator=part.findings.steps)
            found = engine.explain(part.rows, part.findings.limits, self.threshold)
        return found, found.unsettled & (self.ledger.refusals > refusals)

    def _show_expected_calls(self, parts: list[Part]) -> None:
        """Some rows have now told what a reference costs, which gives a better estimate."""
        found = self.found
        reference_calls = found.calls[found.recomputed]
        if self.game.is_compiled or not len(reference_calls):
            return
        copies = sum(
            len(rows) * (findings.expected_calls_a_row if findings else reference_calls.mean())
            for rows, findings in parts
        )
        if (total := self.bill.expect(copies)) > self.bill.max_calls:
            self.bill.warn(expected=total)

    def _in_parts(self, rows: np.ndarray, findings: Findings | None) -> list[Part]:
        """A part's rows have equally many players, so that they share its calls fairly."""
        most_rows = REFERENCE_ROWS_A_PART if findings is None else ROWS_A_PART
        if self.game.has_formula:
            most_rows = ITEMS_A_FORMULA
        sizes = self.game.count_features(rows)
        return [
            Part(alike[part], findings)
            for alike in (rows[sizes == size] for size in np.unique(sizes))
            for part in batches(len(alike), most_rows)
        ]
