"""Both adapters on real models, which are downloaded. Only `make test-pretrained` runs these."""

import re
from itertools import compress
from pathlib import Path

import numpy as np
import pytest
from oracles import shapley_of
from transformers import pipeline

import cpshap
from benchmarks.pretrained import DISTILBERT, distilbert, photograph, resnet
from cpshap.game import Patches, Words
from cpshap.similarity import cosine

ROOT = Path(__file__).parents[2]
NO_KERNELS = {"use_kernels": False}
SENTENCES = ["Not bad at all!", "", "The soup was cold, but the wine made up for it."]


def test_distilbert_against_brute_force():
    result = cpshap.explain(Words(distilbert), SENTENCES, min_similarity=0.99)
    np.testing.assert_allclose(result.output, distilbert(SENTENCES), atol=1e-5)
    for sentence, values, errors in zip(SENTENCES, result.values, result.errors, strict=True):
        words = sentence.split()

        def worth(kept, words=words):
            return distilbert([" ".join(compress(words, kept))])[0]

        truth = shapley_of(worth, len(words))
        assert cosine(values, truth) >= 0.99
        assert np.all(abs(values - truth) <= errors + 1e-4)


@pytest.mark.parametrize("name", ["flower.jpg", "china.jpg"])
def test_resnet_against_brute_force(name):
    image = photograph(name)
    scores = resnet(image[None])[0]
    result = cpshap.explain(Patches(resnet, grid=(3, 3)), [image], target_class="predicted")
    sides = [75, 75, 74]

    def worth(kept):
        is_shown = np.reshape(kept, (3, 3, 1)).repeat(sides, axis=0).repeat(sides, axis=1)
        return resnet((image * is_shown)[None])[0, scores.argmax()]

    truth = shapley_of(worth, 9)
    assert result.target_class[0] == scores.argmax()
    assert result.output[0] == pytest.approx(scores.max(), abs=1e-5)
    assert cosine(result.values[0], truth) >= 0.95
    assert np.all(abs(result.values[0] - truth) <= result.errors[0] + 1e-4)


def test_the_books_lines_for_distilbert_run_as_copied():
    chapter = (ROOT / "chapters/17_images_and_text.py").read_text(encoding="utf-8")
    [commented] = re.findall(r"# ```python\n(.*?)# ```", chapter, re.DOTALL)
    exec(re.sub(r"(?m)^# ?", "", commented), names := {})
    result = names["result"]
    np.testing.assert_allclose(result.output, distilbert(result.data), atol=1e-5)


def test_a_hugging_face_pipeline_works_as_it_is(tmp_path):
    classify = pipeline(model=DISTILBERT, top_k=None, batch_size=32, model_kwargs=NO_KERNELS)
    options = {"target_class": "POSITIVE", "cache": tmp_path / "calls.cache"}
    texts = ["Not bad at all!", "", "The soup was cold and dull."]
    result = cpshap.explain(Words(classify), texts, **options)
    expected = cpshap.explain(Words(distilbert), texts)
    np.testing.assert_allclose(np.hstack(result.values), np.hstack(expected.values), atol=1e-4)
    assert "the probability of class 'POSITIVE'" in result.subject
    again = cpshap.explain(Words(classify), texts, batch_size=7, **options)
    np.testing.assert_array_equal(np.hstack(again.values), np.hstack(result.values))
    assert again.total_calls < result.total_calls


def test_a_pipeline_with_one_label_or_with_dropout_is_refused():
    classify = pipeline(model=DISTILBERT, model_kwargs=NO_KERNELS)
    with pytest.raises(ValueError, match="top_k=None"):
        cpshap.explain(Words(classify), ["A superb, wonderful film."])
    classify = pipeline(model=DISTILBERT, top_k=None, model_kwargs=NO_KERNELS)
    classify.model.train()
    with pytest.raises(ValueError, match="dropout"):
        cpshap.explain(Words(classify), ["A superb, wonderful film."])
