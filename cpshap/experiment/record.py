"""The recorded run, and a build's tables: computed where the data is at hand, else recorded."""

import os
import platform
from collections.abc import Callable, Sequence
from datetime import date
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cpuinfo
import joblib
import pandas as pd
import torch

from cpshap import datasets
from cpshap.datasets import CATALOGUE, Dataset
from cpshap.datasets.catalogue import Entry
from cpshap.experiment import measures, studies
from cpshap.experiment.jobs import RECORD as FOLDER
from cpshap.experiment.jobs import Task, library_versions, run_tasks, writable_folder
from cpshap.support.files import atomic_write

KEY = ["dataset", "seed"]
SEEDS = tuple(range(10))
Tables = dict[str, pd.DataFrame]


class Section(NamedTuple):
    """A part of the record that can be redone alone."""

    function: Callable[[Dataset, int], Tables]
    table: str  # One of its tables that has rows from every run.
    seeds: slice  # Which of the record's seeds it runs.
    takes: Callable[[Entry], bool] = lambda entry: entry.in_table1  # Whether it runs a dataset.


SECTIONS = {
    "results": Section(measures.measure, table="results", seeds=slice(3), takes=lambda entry: True),
    "seeds": Section(studies.paper_methods, table="seeds", seeds=slice(3, None)),
    # Classic boosting is too slow to repeat on the larger datasets.
    "retrained": Section(
        studies.retrain, table="retrained", seeds=slice(1), takes=lambda entry: entry.rows <= 1e4
    ),
    "studies": Section(studies.study, table="forms", seeds=slice(1)),
    "black_boxes": Section(studies.black_boxes, table="black_boxes", seeds=slice(1)),
    "shift": Section(
        studies.shift,
        table="shift",
        seeds=slice(1),
        takes=lambda entry: entry.slug == "electricity",
    ),
}


def recorded(name: str) -> pd.DataFrame:
    """A table of the recorded run, as it ships with the package."""
    known = sorted(path.stem for path in FOLDER.glob("*.csv"))
    if name not in known:
        raise FileNotFoundError(f"The record has no table {name!r}. It has: {', '.join(known)}.")
    return pd.read_csv(FOLDER / f"{name}.csv", dtype={"digest": str})


def build_seeds() -> tuple[int, ...]:
    """The seeds that a build recomputes: those in `CPSHAP_SEEDS`, by default 0 alone."""
    words = os.environ.get("CPSHAP_SEEDS", "").replace(",", " ").split() or ["0"]
    if not all(word.isdecimal() for word in words):
        raise ValueError(f'CPSHAP_SEEDS must list whole numbers, such as "0 1 2", not {words}.')
    return tuple(dict.fromkeys(map(int, words)))


def table(name: str, fresh_draw: bool = False) -> pd.DataFrame:
    """A table for this build, which recomputes those of the section "results" where it can.

    Each row's `origin` is "computed" or "recorded". A generated Waveform is not the paper's, so it
    replaces the recorded one only with `fresh_draw`, as "computed (fresh draw)".
    """
    old = recorded(name).assign(origin="recorded")
    fresh = _computed().get(name)
    if fresh is None:
        return old
    if not fresh_draw:
        fresh = fresh[fresh.origin == "computed"]
    is_replaced = pd.MultiIndex.from_frame(old[KEY]).isin(pd.MultiIndex.from_frame(fresh[KEY]))
    rows = pd.concat([fresh, old[~is_replaced]], ignore_index=True)
    rows["place_in_catalogue"] = rows.dataset.map(list(CATALOGUE).index)
    rows = rows.sort_values(["place_in_catalogue", "seed"], kind="stable", ignore_index=True)
    return rows.drop(columns="place_in_catalogue")


def machine() -> dict[str, str]:
    """The hardware and the versions that results and timings depend on."""
    processor = cpuinfo.get_cpu_info().get("brand_raw", platform.machine())
    instruction_set = torch.backends.cpu.get_cpu_capability()  # It affects how torch's sums round.
    return {
        "date": date.today().isoformat(),
        "processor": f"{processor} ({instruction_set})",
        "cores": str(joblib.cpu_count()),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        **library_versions(),
    }


def save(name: str, rows: pd.DataFrame, folder: Path = FOLDER) -> None:
    with atomic_write(writable_folder(folder) / f"{name}.csv") as file:
        rows.to_csv(file, index=False, float_format="%.6g", lineterminator="\n")


def write(
    seeds: Sequence[int] = SEEDS,
    jobs: int | None = None,
    scheduler: str | None = None,
    folder: Path = FOLDER,
    only: Sequence[str] | None = None,
) -> None:
    """Run the sections on every dataset at hand, and replace their tables in `folder`."""
    if unknown := set(only or ()) - set(SECTIONS):
        raise ValueError(f"Unknown section {min(unknown)!r}. Choose from: {', '.join(SECTIONS)}.")
    writable_folder(folder)
    loaded = [datasets.load(name) for name in datasets.at_hand()]
    distinct_seeds = list(dict.fromkeys(seeds))
    plan = {
        name: _tasks(section, loaded, distinct_seeds[section.seeds])
        for name, section in SECTIONS.items()
        if name in (only or SECTIONS)
    }
    _check_nothing_is_lost(folder, plan)
    for name, tasks in plan.items():
        if tasks:
            for title, rows in _run(SECTIONS[name], tasks, jobs, scheduler).items():
                save(title, rows, folder)
            _save_provenance(name, tasks, folder)


def _save_provenance(section: str, tasks: list[Task], folder: Path) -> None:
    """Note the seeds and the machine that a section was run with, and keep the other sections'."""
    seeds = dict.fromkeys(str(seed) for _, seed, _ in tasks)
    known = _previous(folder / "provenance.csv", ["section"]).to_dict("records")
    by_section = {row["section"]: row for row in known}
    by_section[section] = {"section": section, "seeds": " ".join(seeds), **machine()}
    save("provenance", pd.DataFrame(by_section.values()), folder)


def _check_nothing_is_lost(folder: Path, plan: dict[str, list[Task]]) -> None:
    advice = "Nothing was changed. To start another record, name another folder with --out."
    _previous(folder / "provenance.csv", ["section"])  # Raises if the file is not a record's.
    results = _previous(folder / "results.csv", ["dataset", "digest"])
    digests = dict(zip(results.dataset, results.digest, strict=True))
    for name, tasks in plan.items():
        old = _previous(folder / f"{SECTIONS[name].table}.csv", KEY)
        old_runs = set(zip(old.dataset, old.seed, strict=True))
        new_runs = {(data.name, str(seed)) for data, seed, _ in tasks}
        lost = old_runs - new_runs
        if lost:
            names = ", ".join(sorted({dataset for dataset, _ in lost}))
            seeds = ", ".join(sorted({seed for _, seed in lost}))
            raise ValueError(
                f"The section {name!r} would lose runs of {names} (seeds {seeds}). Download "
                f"those datasets and keep those seeds. {advice}"
            )
        for data, _, _ in tasks:
            # Only a whole new record may change the data, and never to generated data.
            may_change = len(plan) == len(SECTIONS) and data.source != "fresh draw"
            if digests.get(data.name, data.digest) != data.digest and not may_change:
                raise ValueError(
                    f"The record was made from another copy of {data.name} than this one "
                    f"({data.source}). Put that copy in the data folder. {advice}"
                )


def _previous(path: Path, columns: list[str]) -> pd.DataFrame:
    """The table at `path` as text, which must have these columns. Empty if there is no file."""
    rows = pd.read_csv(path, dtype=str) if path.exists() else pd.DataFrame(columns=columns)
    if not set(columns) <= set(rows):
        raise ValueError(f"{path} is not a table of a record. Name another folder with --out.")
    return rows


def _tasks(section: Section, loaded: list[Dataset], seeds: Sequence[int]) -> list[Task]:
    taken = [data for data in loaded if section.takes(CATALOGUE[data.name])]
    return [(data, seed, {}) for data in taken for seed in seeds]


def _run(
    section: Section, tasks: list[Task], jobs: int | None = None, scheduler: str | None = None
) -> Tables:
    runs = run_tasks(section.function, tasks, jobs, scheduler)
    table_names = dict.fromkeys(name for run in runs for name in run)
    return {
        name: pd.concat([run[name] for run in runs if name in run], ignore_index=True)
        for name in table_names
    }


@cache
def _computed() -> Tables:
    loaded = [datasets.load(name) for name in datasets.at_hand()]
    origins = {
        data.name: "computed (fresh draw)" if data.source == "fresh draw" else "computed"
        for data in loaded
    }
    tables = _run(SECTIONS["results"], _tasks(SECTIONS["results"], loaded, build_seeds()))
    return {name: rows.assign(origin=rows.dataset.map(origins)) for name, rows in tables.items()}
