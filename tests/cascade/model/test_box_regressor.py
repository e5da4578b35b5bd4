import numpy as np
from sklearn.linear_model import Ridge

from sitecascade.cascade.model.box_regressor import BoxRegressor, encode_offsets
from sitecascade.core import boxes
from sitecascade.features.pyramid import Pyramid
from sitecascade.features.window import Window


def test_regression_improves_the_iou_of_held_out_windows():
    image = np.zeros((160, 160, 3), np.uint8)
    target = np.array([[60.0, 50, 100, 110]])
    image[50:110, 60:100] = 220
    rng = np.random.default_rng(0)
    windows = target + rng.uniform(-7, 7, (1500, 4))
    patches = Window(6, 8, margin=2).patches(Pyramid(image, "gradient"), windows)
    regressor = BoxRegressor.fit(patches[100:], windows[100:], target.repeat(1400, axis=0), use_motion=False)
    assert boxes.compute_iou(windows[:100], target).mean() < 0.8
    assert boxes.compute_iou(regressor.predict_boxes(windows[:100], patches[:100]), target).mean() > 0.92


def test_the_fit_agrees_with_scikit_learn():
    rng = np.random.default_rng(1)
    patches = np.zeros((300, 3, 3, 16), np.uint8)
    patches[..., 4:10] = rng.integers(0, 256, (300, 3, 3, 6))
    windows = np.tile([10.0, 10, 50, 50], (300, 1))
    targets = windows + patches[:, 1, 1, 4:8] / 40 + rng.normal(0, 1, (300, 4))
    ridge = Ridge(alpha=2000 * 300).fit(patches.reshape(300, -1).astype(float), encode_offsets(windows, targets))
    regressed = BoxRegressor.fit(patches, windows, targets, use_motion=False).predict_boxes(windows, patches)
    np.testing.assert_allclose(encode_offsets(windows, regressed), ridge.predict(patches.reshape(300, -1)), atol=1e-3)
