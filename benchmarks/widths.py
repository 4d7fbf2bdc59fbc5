"""How the time of `cpshap.explain` grows with ten times the columns, or words, of a quick model."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy.special import expit

import cpshap
from benchmarks.measuring import Figure
from cpshap.experiment import one_thread
from cpshap.game import Words

ROWS = 300
BACKGROUND_ROWS = 100
TEXTS = 120
VOCABULARY = 2000


def widths() -> Iterator[Figure]:
    """Made-up models. A cell is one column of a row that the model is sent, or one word."""
    jobs = {
        "smooth table": (partial(_table, lambda cells: cells), 30),
        "stepped table": (partial(_table, np.sign), 30),
        "texts": (_texts, 15),
    }
    for case, (job, width) in jobs.items():
        with one_thread():
            job(width)  # This loads the compiled code.
            (seconds, cells), (more_seconds, more_cells) = job(width), job(10 * width)
        yield Figure(case, "players", 10 * width)
        yield Figure(case, "ms a row", 1000 * more_seconds)
        yield Figure(case, "growth of time", more_seconds / seconds)
        yield Figure(
            case, "over growth of cells", more_seconds / seconds * cells / more_cells, "<= 1"
        )


def _table(read: Callable[[np.ndarray], np.ndarray], n_columns: int) -> tuple[float, int]:
    """The seconds a row, and all the cells sent."""
    rng = np.random.default_rng(0)
    rows, background = np.split(rng.normal(size=(ROWS + BACKGROUND_ROWS, n_columns)), [ROWS])
    weights = rng.normal(size=(n_columns, 4)) / np.sqrt(4 * np.arange(1, n_columns + 1))[:, None]

    def model(cells: np.ndarray) -> np.ndarray:
        return expit(np.tanh(read(cells) @ weights).sum(axis=1))

    started = time.thread_time()
    result = cpshap.explain(model, rows, background=background, progress=False)
    return (time.thread_time() - started) / ROWS, result.total_calls * n_columns


def _texts(n_words: int) -> tuple[float, int]:
    rng = np.random.default_rng(0)
    worths = {f"w{number}": rng.normal() * (rng.random() < 0.3) for number in range(VOCABULARY)}
    texts = [" ".join(rng.choice(list(worths), n_words)) for _ in range(TEXTS)]
    words_sent = []

    def model(some: list[str]) -> np.ndarray:
        words = [text.split() for text in some]
        words_sent.append(sum(map(len, words)))
        return expit([2 * sum(map(worths.get, each)) / n_words**0.5 for each in words])

    started = time.thread_time()
    cpshap.explain(Words(model), texts, progress=False)
    return (time.thread_time() - started) / TEXTS, sum(words_sent)
