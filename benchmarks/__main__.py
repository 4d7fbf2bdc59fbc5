"""Run sections of the benchmark, print their figures and, if asked, record them for the book."""

import argparse
import sys

import pandas as pd

from benchmarks import (
    ablation,
    audits,
    background,
    bars,
    calls,
    controls,
    dear_options,
    estimators,
    one_by_one,
    one_call,
    peers,
    promise,
    runs,
    steps,
    trees,
    widths,
)
from benchmarks.black_boxes import ONE_CALL_CASES
from benchmarks.measuring import DATASETS, Figure
from cpshap import datasets
from cpshap.experiment import record

SECTIONS = {
    section.__name__: section
    for section in (
        estimators.game,
        estimators.reference,
        estimators.boosters,
        estimators.explain,
        trees.trees,
        background.stand_ins,
        background.background,
        calls.calls,
        peers.peers,
        one_call.one_call,
        controls.surrogate_alone,
        widths.widths,
        dear_options.dear_options,
        one_by_one.one_by_one,
        audits.audits,
        steps.steps,
        bars.bars,
        ablation.ablation,
        ablation.ablation_narrow,
        promise.promise,
        runs.experiment,
        runs.memory,
        runs.scale,
    )
}
NEEDED = dict.fromkeys(
    [
        *DATASETS,
        *background.STAND_IN_DATASETS,
        *trees.DATASETS,
        "sick",
        *(name for name, _ in ONE_CALL_CASES),
    ]
)


def describe(figure: Figure) -> str:
    line = f"{figure.dataset:12} {figure.measure:46} {figure.value:12,.4g}"
    if not figure.target:
        return line
    sign, bound = figure.target.split()
    is_met = figure.value >= float(bound) if sign == ">=" else figure.value <= float(bound)
    return f"{line}   target {figure.target}: {'met' if is_met else 'MISSED'}"


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--record", action="store_true", help="replace these sections' figures")
    options = parser.parse_args()
    if missing := [name for name in NEEDED if name not in datasets.at_hand()]:
        sys.exit(f"Get the data first: python -m cpshap download --datasets {' '.join(missing)}")
    machine = record.machine()
    print(", ".join(f"{item} {value}" for item, value in machine.items()))
    for name in options.only:
        print(f"\n{name}: {SECTIONS[name].__doc__}")
        figures = []
        for figure in SECTIONS[name]():
            print(describe(figure), flush=True)
            figures.append(figure)
        if options.record:
            hardware = f"{machine['processor']}, {machine['cores']} cores"
            record.save(f"benchmark_{name}", pd.DataFrame(figures).assign(hardware=hardware))


if __name__ == "__main__":
    main()
