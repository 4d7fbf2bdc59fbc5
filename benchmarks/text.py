"""DistilBERT on review sentences: `cpshap.explain` and its peers, against exact values.

Run `python -m benchmarks.text`, with the extras `text` and `benchmark` and the downloaded
sentences. It continues where it was interrupted. The record holds no review.
"""

import warnings
from collections.abc import Iterator
from itertools import compress

import numpy as np
import pandas as pd
import shapiq

import cpshap
from benchmarks.black_boxes import THRESHOLDS
from benchmarks.sentences import answers_for, chosen_sentences
from cpshap.calls.progress import progress_bar
from cpshap.experiment import one_thread, record
from cpshap.game import Words
from cpshap.reference import exact_values
from cpshap.similarity import cosine

OWN_EXAMPLES = (
    "the soup was not bad and came quickly",
    "superb food and superb wine all evening long",
)
SEEDS = range(20)  # Each draws another audit.
SMALL_BATCH = 70  # Too few for an audit.
PEERS = ("LeverageSHAP", "OddSHAP", "RegressionMSR")
PEER_BUDGETS = [round(32 * 2 ** (step / 4)) for step in range(29)]
MAY_FAIL = 0.05


class Review:
    """One sentence, with the answers that need no estimator."""

    def __init__(self, sentence: str) -> None:
        self.sentence = sentence
        self.words = sentence.split()
        self.outputs, self.seconds = answers_for(sentence)
        game = Words(lambda texts: [self.outputs[text] for text in texts]).of_size(len(self.words))
        self.exact = exact_values(game, [sentence])[0]
        all_but_one = ~np.eye(len(self.words), dtype=bool)
        self.leave_one_out = self.outputs[sentence] - game([sentence], all_but_one)[0]


def ours(reviews: list[Review], threshold: float, seed: int) -> dict[str, float]:
    outputs = {text: output for review in reviews for text, output in review.outputs.items()}
    result = cpshap.explain(
        Words(lambda texts: [outputs[text] for text in texts]),
        [review.sentence for review in reviews],
        min_similarity=threshold,
        random_state=seed,
        progress=False,
    )
    rows = list(zip(result.values, result.errors, reviews, strict=True))
    return {
        "calls": result.total_calls / len(reviews),
        "below": np.mean([cosine(values, review.exact) < threshold for values, _, review in rows]),
        "covered": np.mean(
            [np.all(abs(values - review.exact) <= bars + 1e-9) for values, bars, review in rows]
        ),
    }


def peer(name: str, reviews: list[Review], budget: int) -> tuple[float, np.ndarray]:
    """Its mean calls, without those that repeat, and each sentence's cosine."""
    calls = []
    cosines = []
    for seed, review in enumerate(reviews):
        sent: set[str] = set()

        def game(kept: np.ndarray, review: Review = review, sent: set[str] = sent) -> np.ndarray:
            texts = [" ".join(compress(review.words, one)) for one in kept]
            sent.update(texts)
            return np.array([review.outputs[text] for text in texts])

        d = len(review.words)
        estimator = getattr(shapiq.approximator, name)(d, index="SV", random_state=seed)
        values = estimator.approximate(min(budget, 2**d), game).get_n_order_values(1)
        calls.append(len(sent))
        cosines.append(cosine(values, review.exact))
    return float(np.mean(calls)), np.array(cosines)


def runs(reviews: list[Review]) -> Iterator[dict[str, object]]:
    """A line for each run of ours, and for each peer at the least budget that is good enough."""
    for threshold in THRESHOLDS:
        for seed in SEEDS:
            drawn = np.random.default_rng(seed).choice(len(reviews), SMALL_BATCH, replace=False)
            batches = {"cpshap": reviews, "cpshap, no audit": [reviews[i] for i in drawn]}
            for method, batch in batches.items():
                found = ours(batch, threshold, seed)
                yield {"method": method, "threshold": threshold, "sentences": len(batch), **found}
    for name in PEERS:
        unmet = list(THRESHOLDS)
        for budget in PEER_BUDGETS:
            calls, cosines = peer(name, reviews, budget)
            while unmet and (below := np.mean(cosines < unmet[0])) <= MAY_FAIL:
                found = {"sentences": len(reviews), "calls": calls, "below": below}
                yield {"method": name, "threshold": unmet.pop(0), **found}
            if not unmet:
                break


def main() -> None:
    warnings.filterwarnings("ignore", module="shapiq")  # It warns of small budgets.
    with one_thread():
        reviews = [
            Review(one) for one in progress_bar(True, "Reviews", iterable=chosen_sentences())
        ]
        examples = [Review(sentence) for sentence in OWN_EXAMPLES]
        found = pd.DataFrame(runs(reviews))
    print(found.groupby(["threshold", "method"]).mean())
    record.save("text_runs", found)
    sentences = {
        "words": [len(review.words) for review in reviews],
        "exact_calls": [len(review.outputs) for review in reviews],
        "seconds": [review.seconds for review in reviews],
        "leave_one_out": [cosine(review.leave_one_out, review.exact) for review in reviews],
        "hardware": record.machine()["processor"],
    }
    record.save("text_sentences", pd.DataFrame(sentences))
    lines = [
        pd.DataFrame(
            {
                "example": index,
                "word": example.words,
                "exact": example.exact,
                "leave_one_out": example.leave_one_out,
                "output": example.outputs[example.sentence],
            }
        )
        for index, example in enumerate(examples)
    ]
    record.save("text_examples", pd.concat(lines))


if __name__ == "__main__":
    main()
