"""Training a fast approximator, and collecting examples of its errors for a judge."""

from dataclasses import dataclass

import numpy as np

from cpshap.approximators.observation import Estimate, FastApproximator, Observation
from cpshap.approximators.own import OwnExplainer, refuse_swapped
from cpshap.approximators.probe import ProbeKernelShap
from cpshap.calls.progress import progress_bar
from cpshap.explainer.judged import encoded, estimate_by
from cpshap.explainer.training.data import Stream, TrainingData
from cpshap.game.rows import RowsGame

JUDGE_SHARE = 0.25  # Of the training rows, hidden from `best`'s network to train its judge.


@dataclass(frozen=True)
class TrainedApproximator:
    approximator: FastApproximator | OwnExplainer
    idle: np.ndarray  # Features that mattered to none of the rows that it was trained on.
    null_values: np.ndarray  # Its explanation of the all-masked row, if it has one; else zeros.
    example_rows: np.ndarray  # The positions of the rows that a judge may learn from.
    example_estimate: Estimate  # The approximator's values for those rows.


def own(data: TrainingData, explainer: OwnExplainer) -> TrainedApproximator:
    trained = _with_examples(data, explainer, data.without_probe)
    names = data.game.schema.players.names
    refuse_swapped(trained.example_estimate.values, data.reference_values, names)
    return trained


def kernel(data: TrainingData) -> TrainedApproximator:
    return _with_examples(data, ProbeKernelShap(), data.with_probe)


def fastshap(data: TrainingData) -> TrainedApproximator:
    # Only now, because they load torch.
    from cpshap.approximators.fastshap import ObservingFastShap
    from cpshap.fastshap import train_fastshap

    with progress_bar(data.progress, "FastSHAP", unit="epoch") as bar:
        trained = train_fastshap(
            data.game,
            data.game.everyone,
            data.reference.seed,
            inputs=data.without_probe.inputs,
            after_epoch=bar.update,
        )
    network = ObservingFastShap(trained.weights, trained.unit)
    stand_ins = RowsGame(data.games, data.game.schema.background)
    all_masked = encoded(stand_ins, stand_ins.everyone, data.encode).mean(axis=0, keepdims=True)
    return _with_examples(
        data, network, data.without_probe, null_values=network.null_values(all_masked)
    )


def guided(data: TrainingData) -> TrainedApproximator:
    """It fits its own rows better than new ones, so its judge needs rows that it never saw."""
    from cpshap.approximators.guided import train_guided  # Only now, because it loads torch.

    observed = data.with_probe
    rng = data.rng(Stream.GUIDED)
    n_rows = len(data.rows)
    hidden, shown = np.split(rng.permutation(n_rows), [int(JUDGE_SHARE * n_rows)])
    # The inputs after the encoded row tell its class, and belong to no feature.
    n_class_inputs = observed.inputs.shape[1] - len(data.encode.owners)
    owners = data.game.schema.players.owners[data.encode.owners]
    owners = np.append(owners, np.full(n_class_inputs, -1))
    network = train_guided(
        observed.take(shown), data.reference_values[shown], owners, rng, data.progress
    )
    examples = observed.take(hidden if len(hidden) else shown)
    return _with_examples(data, network, examples, idle=~network.mattered)


def _with_examples(
    data: TrainingData,
    approximator: FastApproximator | OwnExplainer,
    examples: Observation,
    *,
    idle: np.ndarray | None = None,
    null_values: np.ndarray | None = None,
) -> TrainedApproximator:
    estimate = estimate_by(approximator, data.game, examples)
    return TrainedApproximator(
        approximator=approximator,
        idle=np.count_nonzero(data.reference_values, axis=0) == 0 if idle is None else idle,
        null_values=np.zeros(data.game.n_features) if null_values is None else null_values,
        example_rows=examples.positions,
        example_estimate=estimate,
    )
