"""A model's outputs are read and checked in the same way for tables, texts and images."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from oracles import by_definition
from scipy.special import expit, logit

import cpshap
from cpshap.coalitions import Game
from cpshap.game import Patches, Words

# The first row is unlike the others, so that nothing may be decided on it alone.
CELLS = np.array([[0.0, 0, 0, 0], [2, -1, 3, 1], [-3, 1, -2, 2], [1, 1, -1, -3]])


def from_texts(texts):
    cells = np.zeros((len(texts), 4))
    for line, text in zip(cells, texts, strict=True):
        for word in text.split():
            line[int(word[0])] = float(word[2:])
    return cells


def on_a_table(model, cells, **options):
    return cpshap.explain(model, cells, baseline=0.0, progress=False, **options)


def on_texts(model, cells, **options):
    texts = [" ".join(f"{place}:{cell}" for place, cell in enumerate(row)) for row in cells]
    return cpshap.explain(Words(converting(model, from_texts)), texts, progress=False, **options)


def on_images(model, cells, **options):
    game = Patches(converting(model, lambda images: images.reshape(-1, 4)), grid=(2, 2))
    return cpshap.explain(game, cells.reshape(-1, 2, 2), progress=False, **options)


def on_any_game(model, cells):
    class Amounts(Game):
        n_features = 4

        def __call__(self, items, coalitions):
            return model((items[:, None] * coalitions).reshape(-1, 4)).reshape(len(items), -1)

    return cpshap.explain(Amounts(), cells, progress=False)


def converting(model, convert):
    """The same model, for inputs that `convert` turns into cells."""
    if callable(model):
        return lambda inputs: model(convert(inputs))

    class Converting:
        classes_ = model.classes_
        predict = staticmethod(converting(model.predict, convert))
        predict_proba = staticmethod(converting(model.predict_proba, convert))

    return Converting()


every_kind = pytest.mark.parametrize("explain", [on_a_table, on_texts, on_images])


def positive(cells):
    return expit(cells.sum(axis=1) + cells[:, 0] * cells[:, 1] / 2)


def as_dictionaries(cells):
    """The likeliest first."""
    return [
        {"POS": p, "NEG": 1 - p} if p > 0.5 else {"NEG": 1 - p, "POS": p} for p in positive(cells)
    ]


def labelled(cells):
    rows = as_dictionaries(cells)
    return [[{"label": label, "score": score} for label, score in row.items()] for row in rows]


def both_classes(cells):
    return np.column_stack([1 - positive(cells), positive(cells)])


FORMS = {
    "labels and scores": (labelled, "POS"),
    "the same, squeezed": (lambda x: labelled(x)[0] if len(x) == 1 else labelled(x), "POS"),
    "dictionaries": (as_dictionaries, "POS"),
    "a frame": (lambda x: pd.DataFrame(as_dictionaries(x)), "POS"),
    "a frame, squeezed": (lambda x: pd.DataFrame(as_dictionaries(x)).squeeze(), "POS"),
    "a frame, by position": (lambda x: pd.DataFrame(both_classes(x), columns=["z", "a"]), 1),
    "Polars": (lambda x: pl.DataFrame(as_dictionaries(x)), "POS"),
    "squeezed": (lambda x: both_classes(x).squeeze(), None),
    "one number, squeezed": (lambda x: positive(x).squeeze(), None),
    "a list of tensors": (lambda x: list(torch.tensor(both_classes(x), requires_grad=True)), None),
}


@every_kind
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("cells", [CELLS, CELLS[2:3]], ids=["several", "one"])
def test_scores_in_any_form(explain, form, cells):
    model, target_class = FORMS[form]
    result = explain(model, cells, target_class=target_class)
    np.testing.assert_allclose(result.values, by_definition(positive, cells), atol=1e-9)


@every_kind
def test_labelled_scores_are_probabilities_of_classes(explain):
    result = explain(labelled, CELLS[1:], target_class="predicted", log_odds=True)
    assert list(result.target_class) == ["POS", "NEG", "NEG"]
    np.testing.assert_allclose(result.output, abs(logit(positive(CELLS[1:]))))


@every_kind
@pytest.mark.parametrize("top", [lambda row: row[0], lambda row: row[:1]])
def test_only_the_likeliest_label_is_refused(explain, top):
    with pytest.raises(ValueError, match="top_k=None"):
        explain(lambda cells: list(map(top, labelled(cells))), CELLS, target_class="POS")


@every_kind
def test_the_default_class_does_not_depend_on_which_scores_come_first(explain):
    for cells in (CELLS[1:2], CELLS[2:3]):
        np.testing.assert_allclose(explain(as_dictionaries, cells).output, positive(cells))
    with pytest.raises(ValueError, match="change places"):
        explain(lambda cells: pd.DataFrame(as_dictionaries(cells)), CELLS[1:2])


@every_kind
def test_two_labels_that_happen_to_sum_to_one_keep_their_own_log_odds(explain):
    def two_labels(cells):
        scores = expit(cells[:, :2])
        return [[{"label": "a", "score": a}, {"label": "b", "score": b}] for a, b in scores]

    result = explain(two_labels, np.array([[3.0, -3, 1, 1]]), target_class="a", log_odds=True)
    np.testing.assert_allclose(result.values[0], [3, 0, 0, 0], atol=1e-9)


@every_kind
def test_columns_are_matched_to_the_classes_as_text(explain):
    class Named(Cautious):
        classes_ = [0, 1]

        def predict_proba(self, cells):
            return pd.DataFrame(both_classes(cells)[:, ::-1], columns=["1", "0"])

    np.testing.assert_allclose(explain(Named(), CELLS, target_class=1).output, positive(CELLS))


class Cautious:
    classes_ = ["no", "yes"]
    predict_proba = staticmethod(both_classes)

    def predict(self, cells):
        return np.where(positive(cells) > 0.9, "yes", "no")


@every_kind
def test_the_predicted_class_is_the_models_own(explain):
    cells = CELLS + [1, 0, 0, 0]
    result = explain(Cautious(), cells, target_class="predicted")
    assert list(result.target_class) == ["no", "yes", "no", "no"]
    assert result.output[0] == pytest.approx(expit(-1))


@every_kind
def test_log_odds_of_a_certain_probability_are_refused(explain):
    with pytest.raises(ValueError, match="exactly 0 or 1"):
        explain(Cautious(), 100 * CELLS, log_odds=True)


@every_kind
def test_two_outputs_need_a_name_even_if_the_first_rows_sum_to_one(explain):
    with pytest.raises(ValueError, match="Name the class or output"):
        explain(lambda cells: expit(cells[:, :2]), CELLS)


@pytest.mark.parametrize("explain", [on_a_table, on_texts, on_images, on_any_game])
class TestSteadiness:
    def test_slight_randomness_is_refused(self, explain):
        rng = np.random.default_rng(0)
        with pytest.raises(ValueError, match="randomness"):
            explain(lambda cells: positive(cells) + rng.normal(0, 1e-3, len(cells)), CELLS)

    def test_a_dependence_on_the_batch_is_refused(self, explain):
        with pytest.raises(ValueError, match="other rows in its batch"):
            explain(lambda cells: positive(cells - cells.mean()), CELLS)


@pytest.mark.parametrize("explain", [on_texts, on_images, on_any_game])
def test_dropout_is_refused_even_if_the_model_is_sure_of_the_whole_items(explain):
    rng = np.random.default_rng(0)

    def with_dropout(cells):
        """It is unsure only of the copies that keep just one of the two large cells."""
        return expit((cells * rng.uniform(0.9, 1.1, cells.shape)).sum(axis=1) - 20)

    with pytest.raises(ValueError, match="dropout"):
        explain(with_dropout, np.array([[20.0, 1, 20, 1]]))


def test_a_large_constant_does_not_hide_randomness():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="randomness"):
        on_any_game(lambda cells: 1e7 + cells.sum(axis=1) + rng.random(len(cells)), CELLS)


@pytest.mark.parametrize("stand_in", ["", "[MASK]"])
def test_a_model_that_counts_its_padding_is_refused(stand_in):
    def padded_mean(texts):
        longest = max(1, *(len(text.split()) for text in texts))
        return [text.count("good") / longest for text in texts]

    with pytest.raises(ValueError, match="padding"):
        cpshap.explain(Words(padded_mean, stand_in=stand_in), ["good soup", "a good cold soup"])


@pytest.mark.parametrize("explain", [on_texts, on_images])
def test_a_networks_coarse_rounding_is_accepted_also_by_the_cache(explain, tmp_path):
    def rounds_by_batch(cells):
        return positive(cells) + 1e-3 * np.sin(len(cells) + cells.sum(axis=1))

    for batch_size in (50, 7):
        result = explain(rounds_by_batch, CELLS, batch_size=batch_size, cache=tmp_path / "calls")
        np.testing.assert_allclose(result.values, by_definition(positive, CELLS), atol=2e-3)
