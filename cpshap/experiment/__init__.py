"""The paper's experiment, for the book.

- `outcomes`: the methods on one split. `runs`: the same for several datasets and seeds.
- `comparison`: `compare`, which does that for a user's table.
- `measures` and `studies`: the tables of the recorded run, which `record` writes and reads.
- `jobs`: caching and parallel work. `commands`: the command line.
"""

from cpshap.experiment.comparison import compare
from cpshap.experiment.jobs import one_thread
from cpshap.experiment.outcomes import CONFIDENCE as CONFIDENCE
from cpshap.experiment.outcomes import fit_explainer
from cpshap.experiment.runs import black_box, prepare, reproduce, run_one

__all__ = ["black_box", "compare", "fit_explainer", "one_thread", "prepare", "reproduce", "run_one"]
