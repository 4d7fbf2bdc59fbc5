"""What `fit` makes of a model and its rows, and the engine that runs on it."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from cpshap.approximators.growing import GrowingSample
from cpshap.engine import Engine
from cpshap.explainer.guards import Fingerprint, UsedRows
from cpshap.explainer.judged import JudgedApproximator
from cpshap.explainer.settings import Settings, seed_from
from cpshap.explainer.training.data import TrainingData
from cpshap.explainer.training.trainer import Trainer
from cpshap.explainer.with_surrogate import Steps, for_new_rows, steps_for
from cpshap.game.agreement import checked_game
from cpshap.game.building import Table
from cpshap.game.choosing import OutputChooser
from cpshap.game.masking import TableGame, TreeGame
from cpshap.game.rows import RowsGame
from cpshap.game.surrogate import ImitatedGame, Surrogate
from cpshap.reference import Reference


@dataclass(frozen=True)
class Fitted:
    settings: Settings  # As they stood at `fit`.
    games: list[TableGame]  # One for each explained class.
    reference: Reference
    step_zero: JudgedApproximator | None  # `adaptive` and `surrogate` have none.
    steps: Steps  # Those after step zero.
    fingerprint: Fingerprint
    training_rows: UsedRows
    trainer: Trainer | None  # It has the rows of `fit`, unless a loaded file lacked them.
    stand_in_positions: np.ndarray | None  # Of the default background, in those rows.
    chooser: type[OutputChooser] = OutputChooser
    surrogate: Surrogate | None = None

    @classmethod
    def train(cls, settings: Settings, X: object, confidence: float, progress: bool) -> Self:
        seed = seed_from(settings.random_state)
        table = Table.read(
            settings.model,
            X,
            baseline=settings.baseline,
            background=settings.background,
            target_class=settings.target_class,
            log_odds=settings.log_odds,
            players=settings.players,
            seed=seed,
        )
        games = table.games
        fingerprint = Fingerprint.take(games[0], table.witnesses)
        reference = settings.reference(games[0], seed)
        trainer = Trainer(TrainingData(games, table.rows, reference, progress), settings)
        if trainer.own_explainer is not None:
            trainer.own_explainer.refuse_batch_dependence(
                fingerprint.rows, fingerprint.outputs, games[0].schema
            )
        untrained = cls(
            settings=settings,
            games=games,
            reference=reference,
            step_zero=None,
            steps=GrowingSample(seed=seed),
            fingerprint=fingerprint,
            training_rows=UsedRows.take(table.rows),
            trainer=trainer,
            stand_in_positions=table.stand_in_positions,
        )
        return untrained.trained_for(settings, confidence)

    def trained_for(self, settings: Settings, confidence: float) -> Self:
        """The same rows and games, with the parts of the method that `settings` name."""
        assert self.trainer is not None
        seed = self.reference.seed
        method = settings.chosen_method(is_compiled=isinstance(self.games[0], TreeGame))
        if method == "surrogate":
            return replace(
                self,
                settings=settings,
                step_zero=None,
                surrogate=self.trainer.surrogate,
                steps=steps_for(self.games[0], seed, self.trainer.measure),
            )
        return replace(
            self,
            settings=settings,
            step_zero=self.trainer.train(method, confidence),
            surrogate=None,
            steps=GrowingSample(seed=seed),
        )

    @property
    def method(self) -> str:
        """The method in use, which is never `"auto"`."""
        if self.settings.method != "auto":
            return self.settings.method
        return "best" if self.surrogate is None else "surrogate"

    def check_model(self) -> None:
        self.fingerprint.check(self.games[0])

    def game_on(self, X: object) -> RowsGame:
        """Every call starts here: is the model unchanged, and are our outputs for `X` its own?"""
        self.check_model()
        return checked_game(self.games, X)

    def engine(self, game: RowsGame, seed_offset: int = 0) -> Engine:
        """Its items are positions in the game's rows. An offset gives it other samples."""
        plain = Engine(
            game=game,
            approximator=self.steps,
            similarity=self.settings.similarity,
            step_zero=None if self.step_zero is None else partial(self.step_zero.fast_values, game),
            seed=self.reference.seed + seed_offset,
            reference_coalitions=self.reference.n_coalitions,
            precision=self.reference.precision,
            trust_reference=self.settings.trust_reference,
        )
        if self.surrogate is None:
            return plain
        assert self.trainer is not None  # Only files without a surrogate lack the rows of `fit`.
        imitated = ImitatedGame(game, self.surrogate, self.trainer.data.codebook)
        return for_new_rows(plain, imitated)
