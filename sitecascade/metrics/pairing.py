"""Pairing of ground-truth samples with the samples of the predictions."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import PureWindowsPath

from sitecascade.core.dataset import Dataset, Sample
from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError
from sitecascade.io.labels.annotation_builder import format_frame_name

MAX_FILLED_FRAME_COUNT = 3_000_000  # more than 24 hours at 30 fps


def is_results_list(predictions: Dataset) -> bool:
    """Return whether `predictions` is a COCO results list, in which images and classes have only ids."""
    return (
        predictions.category_ids is not None
        and predictions.class_names == tuple(map(str, predictions.category_ids))
        and all(sample.name == _normalize_id(sample.image_id) for sample in predictions)
    )


def pair_samples(
    truth: Dataset, predictions: Dataset, frames: tuple[int, int] | None, notes: list[str]
) -> list[tuple[Sample, Sample | None]]:
    """Return each sample of `truth` within `frames`, with the sample of `predictions` for the same image, if any."""
    numbers = [sample.frame or position for position, sample in enumerate(truth, 1)]
    indices = [index for index, number in enumerate(numbers) if frames is None or frames[0] <= number <= frames[1]]
    if not indices:
        frame_range = f" in {frames[0]}-{frames[1]}" if frames else ""
        raise InputError(f"there is no labelled image or frame{frame_range} to score")
    # Repeated frame numbers come from several videos, and then only names identify the images.
    is_numbered = [len({sample.frame for sample in data} - {None}) == len(data) for data in (truth, predictions)]
    if not len(predictions):
        partners: list[Sample | None] = [None] * len(indices)
    elif is_results_list(predictions):
        all_partners = _pair_by_image_id(truth, predictions)
        partners = [all_partners[index] for index in indices]
    elif all(is_numbered) or (any(is_numbered) and not _has_common_stem(truth, predictions)):
        if not all(is_numbered):
            notes.append("One set has frame numbers and the other file names, so images count from 1 in their order.")
        partners = _pair_by_number([numbers[index] for index in indices], predictions, frames, notes)
    else:
        all_partners = _pair_by_name(truth, predictions, notes)
        partners = [all_partners[index] for index in indices]
        if missing_count := partners.count(None):
            notes.append(f"The predictions lack {missing_count:,} of the images; their objects are false negatives.")
    return [(truth[index], partner) for index, partner in zip(indices, partners, strict=True)]


def add_empty_frames(truth: Dataset, predictions: Dataset, frames: tuple[int, int] | None) -> Dataset:
    """Add an empty sample for each frame within `frames` that `truth` lacks, up to the last frame of either set."""
    samples = {sample.frame: sample for sample in truth if sample.frame}
    if len(samples) < len(truth):
        raise InputError("all_frames (--all-frames) requires the labels of a single video")
    last = max([*samples, *(sample.frame or position for position, sample in enumerate(predictions, 1))], default=0)
    numbers = range(frames[0], min(frames[1], last) + 1) if frames else range(1, last + 1)
    if len(numbers) > MAX_FILLED_FRAME_COUNT:
        raise InputError(
            f"all_frames (--all-frames) would score frames {numbers[0]:,} to {numbers[-1]:,}, over the limit of "
            f"{MAX_FILLED_FRAME_COUNT:,} frames; select a range with --frames"
        )
    empty = Detections()
    return replace(truth, samples=[samples.get(n) or Sample(format_frame_name(n), empty, n) for n in numbers])


def _normalize_id(image_id: int | str | None) -> str:
    return str(image_id).removesuffix(".0")


def _pair_by_image_id(truth: Dataset, predictions: Dataset) -> list[Sample | None]:
    if any(sample.image_id is None for sample in truth):
        raise InputError("a COCO results list refers to images by id, so it can be scored only against its COCO labels")
    true_ids = [_normalize_id(sample.image_id) for sample in truth]
    if len(set(true_ids)) < len(true_ids):
        raise InputError("the labels come from several COCO files whose image ids collide; select one with --split")
    partners = {sample.name: sample for sample in predictions}
    if unknown_ids := sorted(partners.keys() - set(true_ids)):
        raise InputError(f"the predictions refer to image_id {unknown_ids[0]}, which is not in the labels")
    return [partners.get(image_id) for image_id in true_ids]


def _has_common_stem(truth: Dataset, predictions: Dataset) -> bool:
    return not {_get_stem(sample.name) for sample in truth}.isdisjoint(_get_stem(sample.name) for sample in predictions)


def _pair_by_number(
    numbers: list[int], predictions: Dataset, frames: tuple[int, int] | None, notes: list[str]
) -> list[Sample | None]:
    partners = {sample.frame or position: sample for position, sample in enumerate(predictions, 1)}
    first, last = frames or (1, max(partners))
    if partners.keys().isdisjoint(numbers):
        notes.append(f"No prediction is on a labelled frame: they range from frame {min(partners)} to {max(partners)}.")
    elif omitted_count := sum(len(partners[n].labels) for n in partners.keys() - set(numbers) if first <= n <= last):
        notes.append(
            f"Not scored, since their frames have no labels: {omitted_count:,} of the predicted boxes."
            " If those frames are empty, --all-frames counts them."
        )
    return [partners.get(number) for number in numbers]


def _pair_by_name(truth: Dataset, predictions: Dataset, notes: list[str]) -> list[Sample | None]:
    true_names, predicted_names = ([sample.name for sample in data] for data in (truth, predictions))
    if true_names == predicted_names:
        return list(predictions)
    for names in (true_names, predicted_names):
        name, count = Counter(names).most_common(1)[0]
        if count > 1:
            raise InputError(f"{count} images are named {name}, so their predictions are ambiguous")
    unpaired = dict(zip(predicted_names, predictions, strict=True))
    paired = {name: unpaired.pop(name) for name in true_names if name in unpaired}
    # Tools write different directories and suffixes, so the remaining names are compared in shorter forms.
    for get_key in (_get_parent_and_stem, _get_stem):
        true_by_key = _index_unique_names((name for name in true_names if name not in paired), get_key)
        predicted_by_key = _index_unique_names(unpaired, get_key)
        for key in true_by_key.keys() & predicted_by_key.keys():
            paired[true_by_key[key]] = unpaired.pop(predicted_by_key[key])
    unpaired_stems = {_get_stem(name) for name in true_names if name not in paired}
    if ambiguous := [name for name in unpaired if _get_stem(name) in unpaired_stems]:
        raise InputError(f"the predictions for {ambiguous[0]} are ambiguous: several images have that file name")
    if not paired:
        raise InputError(
            f"no image is in both sets: the labels name {true_names[0]}, the predictions {predicted_names[0]}"
        )
    if unpaired:
        notes.append(f"Not scored, since they have no labels: {len(unpaired):,} of the predictions' images.")
    return [paired.get(name) for name in true_names]


def _get_stem(name: str) -> str:
    path = PureWindowsPath(name)  # splits at both slashes and backslashes
    return path.stem if path.suffix[1:].isalpha() else path.name


def _get_parent_and_stem(name: str) -> str:
    return f"{PureWindowsPath(name).parent.name}/{_get_stem(name)}"


def _index_unique_names(names: Iterable[str], get_key: Callable[[str], str]) -> dict[str, str]:
    keys = {name: get_key(name) for name in names}
    counts = Counter(keys.values())
    return {key: name for name, key in keys.items() if counts[key] == 1}
