"""The paper's datasets: where each one lives on OpenML and what shape it must have."""

import csv
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Entry:
    """What is known about a dataset before any file is opened."""

    slug: str  # The name used in results, on the command line and for the file.
    openml_id: int
    openml_name: str
    id_confirmed: bool  # False where the id is inferred from the name that the paper gives.
    in_table1: bool  # A dataset of Table 1 must have all its rows, since widths depend on size.
    rows: int
    features: int  # Columns before one-hot encoding, without the target.
    categorical: int  # How many of the features are categories.
    coded: tuple[str, ...]  # Categorical columns whose labels are digits.
    credit: str  # Empty where it is not known.
    licence: str  # Empty where it is not known.


def _parse(row: dict[str, str]) -> Entry:
    return Entry(
        slug=row["slug"],
        openml_id=int(row["openml_id"]),
        openml_name=row["openml_name"],
        id_confirmed=row["id_confirmed"] == "yes",
        in_table1=row["in_table1"] == "yes",
        rows=int(row["rows"]),
        features=int(row["features"]),
        categorical=int(row["categorical"]),
        coded=tuple(row["coded"].split()),
        credit=row["credit"],
        licence=row["licence"],
    )


_LINES = Path(__file__).with_suffix(".csv").read_text(encoding="utf-8").splitlines()

CATALOGUE: dict[str, Entry] = {row["slug"]: _parse(row) for row in csv.DictReader(_LINES)}
"""The 20 datasets of Table 1 in the paper's order, then Higgs."""


def entry(name: str) -> Entry:
    if name not in CATALOGUE:
        raise ValueError(f"Unknown dataset {name!r}. The known ones are: {', '.join(CATALOGUE)}.")
    return CATALOGUE[name]
