import pickle

import cv2
import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

from sitecascade import InputError, load_detector
from sitecascade.cascade.classifier import SoftCascadeClassifier
from tests.cascade.model.test_serialization import write_modified_copy


def create_patches(count, seed):
    """Return noise with a faint orange disc, in the middle for a "worker" and in a corner for "ground"."""
    rng = np.random.default_rng(seed)
    images = rng.integers(0, 160, (count, 32, 32, 3), np.uint8)
    labels = rng.choice(["worker", "ground"], count)
    for image, label in zip(images, labels, strict=True):
        centre = rng.integers(11, 21, 2) if label == "worker" else rng.choice([3, 28], 2)
        image += cv2.circle(np.zeros_like(image), centre.tolist(), 6, (0, 30, 70), -1)
    return images, labels


X, Y = create_patches(240, 0)
NEW_X, NEW_Y = create_patches(300, 1)


@pytest.fixture(scope="module")
def fitted():
    return SoftCascadeClassifier(n_stages=20, n_jobs=1).fit(X, Y)


def test_predictions_probabilities_and_logits_agree(fitted):
    assert fitted.score(NEW_X, NEW_Y) > 0.9
    probabilities = fitted.predict_proba(NEW_X)
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert (fitted.classes_[probabilities.argmax(axis=1)] == fitted.predict(NEW_X)).all()
    assert ((fitted.decision_function(NEW_X) > 0) == (fitted.predict(NEW_X) == "worker")).all()


def test_most_negatives_are_rejected_early(fitted):
    (cells,) = fitted._extract_cells(NEW_X[NEW_Y == "ground"])
    assert fitted.cascade_.evaluate_patches(cells).tree_evaluation_count < 0.5 * 20 * len(cells)


@pytest.mark.parametrize("channels", ["hsv", "gradient"])
def test_the_score_of_a_patch_is_independent_of_its_batch(channels):
    model = SoftCascadeClassifier(n_stages=20, channels=channels, min_feature_size=0.4, n_jobs=1).fit(X, Y)
    assert (model.decision_function(NEW_X[::-1])[::-1] == model.decision_function(NEW_X)).all()
    assert model.predict(NEW_X[:0]).shape == (0,)


def test_patches_may_be_grey_and_of_any_size_and_very_few():
    sized = [cv2.resize(image[..., 2], (20 + k % 50, 30 + k % 40)) for k, image in enumerate(X)]
    model = SoftCascadeClassifier(n_stages=20, min_feature_size=0.3, n_jobs=1)
    assert model.fit(sized, Y == "worker").score(NEW_X[..., 2], NEW_Y == "worker") > 0.9
    assert model.fit(X[:6], Y[:6]).score(X[:6], Y[:6]) == 1


def test_clone_pickle_and_grid_search_of_scikit_learn(fitted):
    assert is_classifier(fitted)
    assert clone(fitted).get_params() == fitted.get_params()
    assert not hasattr(clone(fitted), "classes_")
    assert (pickle.loads(pickle.dumps(fitted)).decision_function(X) == fitted.decision_function(X)).all()
    base = SoftCascadeClassifier(min_feature_size=0.3, n_jobs=1)
    search = GridSearchCV(base, {"n_stages": [1, 20]}, scoring="roc_auc", cv=2, error_score="raise").fit(X, Y)
    assert search.best_params_ == {"n_stages": 20}
    assert search.score(NEW_X, NEW_Y) > 0.98


@pytest.mark.parametrize(
    ("parameters", "images", "labels", "cause"),
    [
        ({}, X / 255, Y, "uint8"),
        ({}, X.reshape(len(X), -1), Y, "shape"),
        ({}, X, Y[1:], "one label for each"),
        ({}, X, np.arange(len(X)) % 3, "two different labels, not 3"),
        ({"n_stages": 0}, X, Y, "n_stages"),
        ({"detection_rate": 95}, X, Y, "detection_rate"),
    ],
)
def test_invalid_input_is_named(parameters, images, labels, cause):
    with pytest.raises(InputError, match=cause):
        SoftCascadeClassifier(**parameters).fit(images, labels)


def test_use_before_fit_raises_both_libraries_errors_even_across_processes(tmp_path):
    with pytest.raises(NotFittedError, match="not trained") as raised:
        SoftCascadeClassifier().predict(X)
    unpickled = pickle.loads(pickle.dumps(raised.value))
    assert isinstance(unpickled, InputError) and isinstance(unpickled, NotFittedError)
    with pytest.raises(NotFittedError):
        SoftCascadeClassifier().save(tmp_path / "m.npz")


@pytest.mark.parametrize("random_state", [None, np.random.RandomState(0)], ids=["None", "RandomState"])
def test_each_fit_draws_a_seed_that_reproduces_it(random_state):
    model = SoftCascadeClassifier(n_stages=3, channels="gradient", random_state=random_state, n_jobs=1)
    first_seed = model.fit(X, Y).random_state_
    assert model.fit(X, Y).random_state_ != first_seed
    repeated = clone(model).set_params(random_state=model.random_state_).fit(X, Y)
    assert (repeated.decision_function(X) == model.decision_function(X)).all()


@pytest.mark.parametrize("labels", [Y, Y == "worker", np.where(Y == "worker", 1, -1)], ids=["str", "bool", "int"])
def test_a_loaded_classifier_equals_the_fitted_one(labels, tmp_path):
    model = SoftCascadeClassifier(n_stages=5, channels="gradient", n_jobs=1).fit(X, labels)
    model.set_params(channels="hsv").save(tmp_path / "m.npz")
    loaded = SoftCascadeClassifier.load(tmp_path / "m.npz")
    assert loaded.channels == "gradient"
    np.testing.assert_array_equal(loaded.predict(NEW_X), model.predict(NEW_X), strict=True)
    np.testing.assert_array_equal(loaded.predict_proba(NEW_X), model.predict_proba(NEW_X))
    with pytest.raises(InputError, match="another kind of file"):
        load_detector(tmp_path / "m.npz")


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ({"window": [3, 3, 0, 1]}, "outside its window"),
        ({"classes": ["worker"]}, "two labels"),
        ({"parameters": {"depth": 99}}, "depth must be"),
        ({"version": 2}, "newer sitecascade"),
    ],
)
def test_a_corrupt_file_is_named(fitted, tmp_path, header, cause):
    fitted.save(tmp_path / "source.npz")
    with pytest.raises(InputError, match=f"m.npz.*{cause}"):
        SoftCascadeClassifier.load(write_modified_copy(tmp_path / "source.npz", tmp_path / "m.npz", header))
