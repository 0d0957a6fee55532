import copy

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score
from sklearn.utils import estimator_checks

from benchmarks.survival import start
from robustqa import Classifier, InputError
from tests.test_checkpoints import FORMAT_1, FORMAT_2
from tests.tiny import labelled_texts


@pytest.fixture
def classifier(plain_model):
    return Classifier.from_pretrained(plain_model, precision="fp32")


@pytest.mark.parametrize("model", ["plain", FORMAT_2])
@pytest.mark.parametrize("labels", [("b", "NA", "007"), (900, -4, 17), (1, "1", 2.5), (True, False)])
def test_any_labels_come_back_as_they_went_in(plain_model, tmp_path, model, labels):
    fitted = Classifier(plain_model if model == "plain" else model, precision="fp32").fit(*labelled_texts(8, 0, labels))
    texts, expected = labelled_texts(10, 1, labels)
    fitted.save_pretrained(tmp_path / "whole")
    fitted.save_pretrained(tmp_path / "changes", only_changes=True)
    for each in (
        fitted,
        *(Classifier.from_pretrained(tmp_path / name, precision="fp32") for name in ("whole", "changes")),
    ):
        assert sorted(map(repr, each.classes_.tolist())) == sorted(map(repr, labels))
        probabilities = each.predict_proba(texts)
        np.testing.assert_allclose(probabilities, fitted.predict_proba(texts), atol=1e-6)
        np.testing.assert_allclose(probabilities.sum(1), 1)
        assert each.predict(texts).tolist() == each.classes_[probabilities.argmax(1)].tolist()
        assert each.score(texts, expected) > 0.7


def test_scikit_learn_takes_it_as_its_own(classifier):
    texts, labels = labelled_texts(6)
    assert is_classifier(classifier)
    assert cross_val_score(classifier, texts, labels, cv=2).min() > 0.7
    probabilities = cross_val_predict(classifier, np.array(texts), labels, cv=2, method="predict_proba")
    assert np.mean(np.unique(labels)[probabilities.argmax(1)] == labels) > 0.7
    assert GridSearchCV(classifier, {"max_steps": [0, 1]}, cv=2).fit(texts, labels).best_score_ > 0.7
    with pytest.raises(NotFittedError):
        clone(classifier.fit(texts, labels)).predict(texts)


def test_a_second_fit_starts_afresh(classifier):
    texts, labels = labelled_texts(4)
    first = classifier.set_params(lr=0.01).fit(texts, labels).predict_proba(texts)
    classifier.fit(*labelled_texts(3, 1, (1, 2)))
    np.testing.assert_array_equal(classifier.fit(texts, labels).predict_proba(texts), first)


def test_pairs_frames_one_example_classes_and_empty_batches(classifier):
    texts, labels = labelled_texts(5)
    pairs = [("which?", text) for text in texts] + [("which?", "zzz qqq " * 300)]
    classifier.fit(pd.DataFrame(pairs), pd.Series([*labels, "rare"]))
    assert classifier.predict(pairs)[-1] == "rare"
    assert classifier.predict([]).shape == (0,)
    assert classifier.predict_proba([]).shape == (0, 4)


def test_many_classes(plain_model):
    texts = [" ".join(str(number * 7919)) for number in range(77)]
    for model in (plain_model, FORMAT_2):
        assert Classifier(model).fit(texts, range(77)).predict_proba(texts[:2]).shape == (2, 77)


@pytest.mark.parametrize(
    ("texts", "labels", "expected"),
    [
        (["a", "b"], [1, 1], "two or more classes"),
        ([], [], "two or more classes"),
        (["a", " "], [1, 2], "row 1: text: the text is empty"),
        (["a", "b"], [1, None], "row 1: the label is missing"),
        (["a", "b"], [1, float("nan")], "row 1: the label is missing"),
        (["a", "b"], [1], "2 texts and 1 labels"),
        ("ab", [1, 2], "texts: expected a list"),
        (["a", ("a", "b", "c")], [1, 2], "row 1: expected a text or a pair"),
    ],
)
def test_bad_input_is_refused_before_the_model_loads(texts, labels, expected):
    with pytest.raises(InputError, match=expected):
        Classifier("./never/loaded").fit(texts, labels)


def test_a_qa_checkpoint_is_refused():
    with pytest.raises(InputError, match="for the task 'qa'"):
        Classifier.from_pretrained(FORMAT_1)


@pytest.mark.real_model
def test_a_real_encoder_learns_topics_from_three_examples_each():
    sport = ["The striker scored twice", "She won the marathon", "Rain stopped the tennis final"]
    money = ["Shares fell sharply", "The bank raised its rates", "Inflation is slowing"]
    fitted = Classifier.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").fit(sport + money, [*"sssmmm"])
    assert fitted.predict(["The goalkeeper was injured", "Investors sold their bonds"]).tolist() == ["s", "m"]


TRICKY = ["river [SEP] [MASK] salt", "bread flour"]


def predicts_in_a_new_process(path, expected):
    raise SystemExit(not np.allclose(joblib.load(path).predict_proba(TRICKY), expected))


def test_a_copy_and_a_pickle_predict_as_the_original(classifier, tmp_path):
    joblib.dump(classifier.fit(*labelled_texts(4)), tmp_path / "saved")
    copied, expected = copy.deepcopy(classifier), classifier.predict_proba(TRICKY)
    np.testing.assert_allclose(copied.predict_proba(TRICKY), expected)
    process = start(predicts_in_a_new_process, tmp_path / "saved", expected)
    process.join()
    assert process.exitcode == 0


def test_arguments_go_by_either_name_and_labels_may_be_a_frame(classifier):
    texts, labels = labelled_texts(4)
    expected = classifier.fit(texts=texts, labels=labels).predict(texts=texts).tolist()
    assert classifier.fit(X=texts, y=pd.DataFrame({"label": labels})).predict(X=texts).tolist() == expected
    assert classifier.score(X=texts, y=np.array(labels)[:, None]) == classifier.score(texts=texts, labels=labels)


class OnNumbers(Classifier):
    """scikit-learn's checks bring rows of numbers. This spells each row as a text."""

    def fit(self, X, y):
        return super().fit(spelled(X), y)

    def _outputs(self, texts):
        return super()._outputs(spelled(texts))

    def predict_proba(self, X):
        return super().predict_proba(X).astype(np.float32)  # the checks choose their tolerance by this

    def score(self, X, y):
        return super().score(spelled(X), y)

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.one_d_array, tags.input_tags.two_d_array = False, True
        return tags


def spelled(rows):
    return [row if isinstance(row, str) else " ".join(f"{float(each):.0f}" for each in row) for row in np.asarray(rows)]


CHECKS = """estimator_cloneable estimator_repr estimator_tags_renamed valid_tag_types no_attributes_set_in_init
mixin_order do_not_raise_errors_in_init_or_set_params get_params_invariance set_params parameters_default_constructible
fit_score_takes_y estimators_overwrite_params dont_overwrite_parameters estimators_fit_returns_self estimators_unfitted
fit_check_is_fitted fit_idempotent dict_unchanged estimators_pickle pipeline_consistency requires_y_none
classifiers_one_label methods_subset_invariance methods_sample_order_invariance"""


@pytest.mark.parametrize("name", CHECKS.split())
def test_scikit_learns_checks_that_apply_to_text(plain_model, name):
    check = getattr(estimator_checks, f"check_{name}")
    check("Classifier", OnNumbers(str(plain_model), max_steps=0, precision="fp32"))
