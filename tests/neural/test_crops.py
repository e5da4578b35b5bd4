import numpy as np
import pytest

from sitecascade.core import boxes
from sitecascade.core.dataset import Dataset, Sample
from sitecascade.core.detections import Detections
from sitecascade.neural.crops import CropSource


def create_dataset(labels, size=(800, 600)):
    image = np.zeros((*size[::-1], 3), np.uint8)
    image[200:260, 300:420, 2] = 255
    return Dataset([Sample("a.png", labels, read=image.copy)])


@pytest.mark.parametrize("overhead", [False, True])
def test_boxes_follow_their_objects_through_augmentation(overhead):
    source = CropSource([create_dataset(Detections([[300, 200, 420, 260]]))], 400, overhead)
    batch = source.sample_batch(40, 128, np.random.default_rng(0))
    upright = []
    for image, labels in zip(batch.images[:30], batch.labels, strict=False):
        redness = image[..., 2].astype(int) - image[..., 0]
        rows, columns = np.nonzero(redness > redness.max() / 2)
        np.testing.assert_allclose(
            labels.xyxy, [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]], atol=1
        )
        assert not labels.ignore.any()
        upright.append(np.diff(boxes.get_sizes(labels.xyxy)).item() > 0)
    assert any(upright) == overhead


def test_object_with_its_centre_outside_the_crop_is_ignored():
    source = CropSource([create_dataset(Detections([[300, 200, 420, 260]]))], 400)
    labels = Detections.merge(source.sample_batch(400, 128, np.random.default_rng(0)).labels[300:])
    truncated = labels.xyxy[labels.ignore]
    assert len(truncated)
    assert ((truncated == 0) | (truncated == 128)).any(axis=1).all()


def test_invalid_boxes_are_logged_and_ignore_regions_are_not_objects(caplog):
    xyxy = [[300, 200, 420, 260], [900, 0, 950, 50], [5, 5, 5, 50], [np.nan] * 4, [0, 0, 99, 99]]
    source = CropSource([create_dataset(Detections(xyxy, ignore=[0, 0, 0, 0, 1]))], 400)
    assert source.objects.xyxy.tolist() == [[150, 100, 210, 130]]
    assert "a.png: skipped 3 boxes" in caplog.text


def test_crops_grow_with_the_objects_up_to_the_input():
    sizes = [
        CropSource([create_dataset(Detections([[0, 0, w, 50]]))], 400).choose_crop_size(384) for w in (20, 250, 800)
    ]
    assert sizes == [128, 192, 384]
