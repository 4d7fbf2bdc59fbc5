"""Stopping on a slow model: DistilBERT on review sentences, with words as players.

Run `python -m benchmarks.text`, with the extra `text` and the downloaded sentences. It takes about
30 minutes on one core, and continues where it was interrupted. The record holds no review.
"""

import hashlib
import time
from collections.abc import Callable, Iterable
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch

from cpshap import datasets
from cpshap.coalitions import Game, batches
from cpshap.engine import Engine
from cpshap.experiment import one_thread, record
from cpshap.experiment.jobs import cache_folder
from cpshap.files import atomic_write
from cpshap.progress import progress_bar
from cpshap.reference import Reference
from cpshap.similarity import cosine

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
# By length. A word more doubles the cost of exact values, so there are few long sentences.
SENTENCES = {8: 170, 9: 92, 10: 24, 11: 8, 12: 2, 13: 1, 14: 1, 15: 1, 16: 1}
OWN_EXAMPLES = (
    "the soup was not bad and came quickly",
    "superb food and superb wine all evening long",
)
CALLS_AT_ONCE = 4096
TOKENS_A_BATCH = 1024


@cache
def _network() -> tuple["PreTrainedTokenizerBase", "PreTrainedModel"]:
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    network = AutoModelForSequenceClassification.from_pretrained(MODEL, use_kernels=False).eval()
    # The classifier reads only the first token, so the last layer need not finish the others.
    last = network.distilbert.transformer.layer[-1]
    last.sa_layer_norm.register_forward_hook(lambda module, inputs, output: output[:, :1])
    return AutoTokenizer.from_pretrained(MODEL), network


def distilbert(texts: list[str]) -> np.ndarray:
    """The probability of a positive review. Texts are batched by length, so none is padded."""
    tokenizer, network = _network()
    tokens = tokenizer(texts).input_ids
    lengths = np.array([len(some) for some in tokens])
    positive = np.empty(len(texts))
    for length in np.unique(lengths):
        alike = np.flatnonzero(lengths == length)
        for part in batches(len(alike), TOKENS_A_BATCH // length):
            with torch.inference_mode():
                logits = network(torch.tensor([tokens[i] for i in alike[part]])).logits
            positive[alike[part]] = logits.double().softmax(dim=1)[:, 1].numpy()
    return positive


class WordGame(Game):
    """A coalition keeps its words and deletes the rest. Items are arrays of words.

    Each sentence has a file in the cache: its worths so far, then the seconds that they took.
    """

    def __init__(self, model: Callable[[list[str]], np.ndarray], n_words: int) -> None:
        self.model = model
        self.n_features = n_words
        self.calls = 0  # Those asked for, whether or not the cache had them.
        self.seconds = 0.0  # Those spent in this game.
        self.folder = cache_folder() / "text"
        self.folder.mkdir(parents=True, exist_ok=True)

    def __call__(self, items: np.ndarray, coalitions: np.ndarray) -> np.ndarray:
        entered = time.process_time()
        bits = 1 << np.arange(self.n_features)
        codes = np.broadcast_to(coalitions @ bits, (len(items), coalitions.shape[-2]))
        memos = [self._memo(words) for words in items]
        new = [
            np.unique(some[np.isnan(memo[some])]) for memo, some in zip(memos, codes, strict=True)
        ]
        texts = [
            " ".join(words[code & bits > 0])
            for words, some in zip(items, new, strict=True)
            for code in some
        ]
        if texts:
            started = time.process_time()
            worths = np.split(self.model(texts), np.cumsum([len(some) for some in new])[:-1])
            seconds_a_call = (time.process_time() - started) / len(texts)
            for words, memo, some, worth in zip(items, memos, new, worths, strict=True):
                memo[some] = worth
                memo[-1] += seconds_a_call * len(some)
                with atomic_write(self.folder / _digest(words)) as file:
                    np.save(file, memo)
        self.calls += codes.size
        self.seconds += time.process_time() - entered
        return np.array([memo[some] for memo, some in zip(memos, codes, strict=True)])

    def seconds_a_call(self, items: np.ndarray) -> np.ndarray:
        memos = np.array([self._memo(words) for words in items])
        return memos[:, -1] / np.isfinite(memos[:, :-1]).sum(axis=1)

    def _memo(self, words: np.ndarray) -> np.ndarray:
        path = self.folder / _digest(words)
        return np.load(path) if path.exists() else np.append(np.full(2 ** len(words), np.nan), 0)


def _digest(words: Iterable[str]) -> str:
    return hashlib.sha256(" ".join(words).encode()).hexdigest()[:20]


def choose(sentences: pd.Series) -> dict[int, np.ndarray]:
    """The sentences of each length that come first by their hash, which is as good as random."""
    distinct = sorted({tuple(sentence.split()) for sentence in sentences}, key=_digest)
    return {
        length: np.array([words for words in distinct if len(words) == length][:count])
        for length, count in SENTENCES.items()
    }


def leave_one_out(game: Game, items: np.ndarray) -> np.ndarray:
    return game.output(items)[:, None] - game(items, ~np.eye(game.n_features, dtype=bool))


def trace(items: np.ndarray) -> pd.DataFrame:
    """A line for each of these equally long sentences and each step, with the calls so far."""
    game = WordGame(distilbert, items.shape[1])
    engine = Engine(game)
    reference = engine.reference(items)
    sentences = pd.DataFrame(
        {
            "words": game.n_features,
            "reference_calls": game.calls // len(items),
            "seconds_a_call": game.seconds_a_call(items),
            "leave_one_out": cosine(leave_one_out(game, items), reference.values),
        }
    )
    started = time.process_time() - game.seconds
    steps = engine.trace(items, reference)
    sentences["own_seconds"] = (time.process_time() - game.seconds - started) / len(items)
    sentence, step = np.indices(steps.doubts.shape).reshape(2, -1)
    lines = pd.DataFrame(
        {
            "sentence": sentence,
            "step": step,
            "doubt": steps.doubts.ravel(),
            "similarity": steps.similarities.ravel(),
            "calls": steps.calls.ravel(),
        }
    )
    return lines.join(sentences, on="sentence")


def example(sentence: str) -> pd.DataFrame:
    items = np.array([sentence.split()])
    game = WordGame(distilbert, items.shape[1])
    values = {"exact": Reference(game)(items)[0], "leave_one_out": leave_one_out(game, items)[0]}
    return pd.DataFrame({"word": items[0], **values, "output": game.output(items)[0]})


def main() -> None:
    groups = [
        items[part]
        for length, items in choose(datasets.review_sentences().sentence).items()
        for part in batches(len(items), CALLS_AT_ONCE >> length)
    ]
    firsts = np.cumsum([0, *map(len, groups)])
    _network()  # Loading is no part of a call's time.
    with one_thread():
        traces = [trace(items) for items in progress_bar(True, "Sentences", iterable=groups)]
        examples = [example(text).assign(example=i) for i, text in enumerate(OWN_EXAMPLES)]
    steps = pd.concat(one.assign(sentence=one.sentence + firsts[i]) for i, one in enumerate(traces))
    by_sentence = ["words", "reference_calls", "seconds_a_call", "leave_one_out", "own_seconds"]
    sentences = steps.groupby("sentence")[by_sentence].first().reset_index()
    record.save("text_sentences", sentences.assign(hardware=record.machine()["processor"]))
    record.save("text_steps", steps.drop(columns=by_sentence).sort_values(["sentence", "step"]))
    record.save("text_examples", pd.concat(examples))


if __name__ == "__main__":
    main()
