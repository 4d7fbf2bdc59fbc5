# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3 (ipykernel)
#     language: python
#     name: python3
# ---

# %% [markdown]
# # About this build
#
# Our results come from two runs. *This build* executed every chapter, on the datasets that it had.
# The *recorded run* was made earlier and ships with the module; it fills in the datasets and
# seeds that this build did not compute. If your numbers differ from ours, compare the two here.
#
# ## Versions and hardware

# %% tags=["hide-input"]
import os
from importlib.metadata import version

import pandas as pd

from cpshap import datasets
from cpshap.datasets import CATALOGUE
from cpshap.experiment import record
from cpshap.report.style import offer, say, table

provenance = record.recorded("provenance").set_index("section").astype(str)
runs = pd.DataFrame({"This build": pd.Series(record.machine())})
table(
    runs.assign(**{"Recorded run": provenance.apply(lambda v: ", ".join(v.unique()))})
)

# %% tags=["remove-input"]
tools = ["cpshap", "shap", "matplotlib", "altair"]
say(
    "This build also used "
    + ", ".join(f"`{name}` {version(name)}" for name in tools)
    + "."
)

# %% [markdown]
# ## This build against the record
#
# A recorded row asks you to trust an earlier run. So every build compares each run that it computed
# with the record, provided that the data is the same. The table gives the largest gap over all the
# methods. A dash means that the record has no run with that seed and data, as with a fresh draw of
# Waveform.

# %% tags=["hide-input"]
figures = {"mean_width": "Width", "coverage": "Coverage", "mean_cosine": "Cosine"}
key = ["dataset", "seed", "method", "digest"]
computed = (
    record.table("results", fresh_draw=True)
    .query("origin != 'recorded'")
    .set_index(key)
)
stored = pd.concat(map(record.recorded, ["results", "seeds"])).set_index(key)
gaps = abs(computed[list(figures)] - stored[list(figures)].reindex(computed.index))
gaps = gaps.groupby(["dataset", "seed"], sort=False).max().rename(columns=figures)
table(gaps.rename_axis(["Dataset", "Seed"]), digits=4)
largest = gaps.max().max()
if largest < 1e-5:
    say(
        "Wherever the data is the same, this build matches the record to five decimals."
    )
elif pd.notna(largest):
    say(
        f"The largest gap is {largest:.4f}. Another processor rounds differently, another version "
        "or build of XGBoost may sample other columns, and training magnifies both. A gap also "
        "appears when the code has changed since the record was made."
    )

# %% [markdown]
# ## The record's files
#
# `python -m cpshap record` writes them all, and `--only SECTION` redoes one section. A build
# recomputes only the first section. The files that begin with `benchmark` or `text` are described
# in the chapters that use them.

# %% tags=["remove-input"]
SECTIONS = {
    "results": (
        "Every method: widths and coverage, times, the reference's noise, other constants, coverage "
        "by group, and rules for keeping a row",
        ["results", "timings", "noise", "choices", "groups", "trust"],
    ),
    "seeds": ("The paper's five methods, on more seeds", ["seeds"]),
    "retrained": ("Open choices that need new training", ["retrained"]),
    "studies": (
        "Other forms of the difficulties, decisions by interval, the worst tenth of rows, controls "
        "for keeping a row, and TreeSHAP as a peer",
        ["forms", "decisions", "worst_tenth", "controls", "explainers"],
    ),
    "black_boxes": (
        "The paper's five methods for a forest and a network",
        ["black_boxes"],
    ),
    "shift": ("Electricity in time order", ["shift"]),
}
files = {path.stem: path for path in sorted(record.FOLDER.glob("*.csv"))}


def links(names):
    paths = [files.pop(name) for name in names]
    return ", ".join(offer(path.name, path.read_text("utf-8")) for path in paths)


say(
    "".join(
        f"- **`{section}`** (seeds: {provenance.seeds[section]}). {about}: {links(names)}.\n"
        for section, (about, names) in SECTIONS.items()
    )
    + f"- **Others:** {links(list(files))}."
)

# %% [markdown]
# ## Seeds
#
# One seed fixes a dataset's split, the sampled coalitions and the training of the networks. On one
# machine, a seed gives the same results whatever the number of jobs.

# %% tags=["remove-input"]
say(
    f"Seeds of the experiment in this build: {', '.join(map(str, record.build_seeds()))}. "
    'To recompute more of them, run `CPSHAP_SEEDS="0 1 2" make book`. '
    "A chapter's own examples set their seeds in its code."
)

# %% [markdown]
# ## Data
#
# The hash covers a dataset's column names and cells. Where the two hashes are equal, both runs saw
# the same data. See [the datasets](datasets.py) for the sources and the credits.

# %% tags=["hide-input"]
loaded = {name: datasets.load(name) for name in datasets.at_hand()}
sources = pd.DataFrame(
    {
        "Source": {name: data.source for name, data in loaded.items()},
        "Hash": {name: data.digest for name, data in loaded.items()},
        "Recorded hash": record.recorded("results")
        .groupby("dataset")["digest"]
        .first(),
    },
    index=pd.Index(list(CATALOGUE), name="Dataset"),
)
table(sources.fillna({"Source": "missing"}))

# %% [markdown]
# ## Run times
#
# The recorded run spent these seconds of processor time on fitting and calibrating all its
# methods, at one thread, on average over its seeds. A build spends about as long on each dataset
# that it has, and then keeps the outcome in its cache.

# %% tags=["hide-input"]
fitting = (
    record.recorded("timings").groupby(["dataset", "seed"])["added_fit_seconds"].sum()
)
seconds = fitting.groupby("dataset").mean().sort_values(ascending=False)
table(seconds.rename("Seconds").rename_axis("Dataset"), digits=0)

# %% tags=["remove-input"]
if os.environ.get("CPSHAP_FIGURES"):  # Only the book's build times the chapters.
    say(
        "The chapters of this build took:\n\n::::{div} run-times\n:::{nb-exec-table}\n:::\n::::"
    )
