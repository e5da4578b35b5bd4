"""Mapping of predicted classes to ground-truth classes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sitecascade.core.dataset import Dataset
from sitecascade.core.errors import InputError
from sitecascade.io.labels.annotation_builder import UNNAMED_CLASS

_MAX_LISTED_NAMES = 8


class ClassMapping(NamedTuple):
    """The scored classes, and the index among them of each true and each predicted class; -1 omits a class."""

    names: tuple[str, ...]
    true_ids: list[int]
    predicted_ids: list[int]
    is_region_class: list[bool]


def rename_classes(
    truth: Dataset, predictions: Dataset, class_names: Mapping[int | str, str]
) -> tuple[Dataset, Dataset]:
    """Apply `class_names` to both sets. Classes that get the same name are merged."""
    renames = {str(old_name): new_name for old_name, new_name in class_names.items()}

    def rename_set(data: Dataset) -> Dataset:
        new_names = [renames.get(name, name) for name in data.class_names]
        unique_names = list(dict.fromkeys(new_names))
        if len(unique_names) == len(new_names):
            return replace(data, class_names=tuple(new_names))
        return data.remap_classes([unique_names.index(name) for name in new_names], unique_names)

    return rename_set(truth), rename_set(predictions)


def match_class_names(true_names: Sequence[str], predicted_names: Sequence[str]) -> list[int]:
    """Return the index in `true_names` of each predicted name, or -1. Case is ignored, unless a name is exact."""
    indices = {name.casefold(): index for index, name in enumerate(true_names)}
    indices |= {name: index for index, name in enumerate(true_names)}
    return [indices.get(name, indices.get(name.casefold(), -1)) for name in predicted_names]


def map_classes(
    true_names: Sequence[str],
    predicted_names: Sequence[str],
    selected_names: Sequence[str] | None,
    one_class: bool,
    notes: list[str],
    region_names: Sequence[str] = (),
    match_only_names: bool = False,
) -> ClassMapping:
    """Decide which classes are scored against each other; raise `InputError` if that is ambiguous.

    `region_names` are the true classes that contain only ignored boxes, and are kept whatever is selected.
    `match_only_names` states that the predictions were made for these labels, so a different name is another class.
    """
    selected = selected_names or ()
    if unknown := [name for name in selected if name not in true_names and name not in predicted_names]:
        all_names = dict.fromkeys([*true_names, *predicted_names])
        raise InputError(f"no class is named {unknown[0]!r}; there are {', '.join(all_names)}")
    object_names = [name for name in true_names if name not in region_names] or list(true_names)
    # A set that has none of the selected names, such as one without names, keeps all its classes.
    true_subset = [name for name in object_names if name in selected] or object_names
    predicted_subset = [name for name in predicted_names if name in selected] or list(predicted_names)
    true_indices = match_class_names(true_names, predicted_names)
    has_common_class = match_only_names or max(true_indices) >= 0
    is_unnamed = (
        len(object_names) == 1 and _is_placeholder(object_names[0]) and tuple(true_names) != tuple(predicted_names)
    )
    if is_unnamed and len(predicted_subset) > 1 and not (one_class or match_only_names):
        if not any(name in selected for name in predicted_names):
            raise InputError(
                f"the labels have one unnamed class, but the predictions have {_format_names(predicted_names)}; "
                "select those to score with --classes, or count all as one class with --one-class"
            )
        one_class = True
    if not (one_class or has_common_class):
        _check_single_class(true_subset, predicted_subset, notes)
        one_class = True

    if one_class:
        name = true_subset[0] if len(true_subset) == 1 else UNNAMED_CLASS
        true_ids = [0 if name in true_subset or name in region_names else -1 for name in true_names]
        predicted_ids = [0 if name in predicted_subset else -1 for name in predicted_names]
        return ClassMapping((name,), true_ids, predicted_ids, [False])
    selected_indices = {index for index, name in zip(true_indices, predicted_names, strict=True) if name in selected}
    kept_indices = [
        index for index, name in enumerate(true_names) if not selected or name in selected or index in selected_indices
    ]
    if not kept_indices:
        raise InputError(f"the labels have none of the selected classes, only {_format_names(true_names)}")
    new_ids = {index: new_id for new_id, index in enumerate(kept_indices)}
    predicted_ids = [new_ids.get(index, -1) for index in true_indices]
    for index, name in enumerate(true_names):
        if name in region_names:
            new_ids.setdefault(index, len(new_ids))
    names = tuple(true_names[index] for index in new_ids)
    true_ids = [new_ids.get(index, -1) for index in range(len(true_names))]
    return ClassMapping(names, true_ids, predicted_ids, [name in region_names for name in names])


def _is_placeholder(name: str) -> bool:
    return name == UNNAMED_CLASS or name.isdecimal()


def _format_names(names: Sequence[str]) -> str:
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return ", ".join(names[:_MAX_LISTED_NAMES]) + (f" and {omitted_count} more" if omitted_count > 0 else "")


def _check_single_class(true_names: Sequence[str], predicted_names: Sequence[str], notes: list[str]) -> None:
    """Sets without a common name are comparable only if each has one class, or the predictions have no classes."""
    if len(true_names) == len(predicted_names) == 1:
        if not (_is_placeholder(true_names[0]) or _is_placeholder(predicted_names[0])):
            notes.append(f"The predicted class {predicted_names[0]} is scored as the labelled class {true_names[0]}.")
        return
    if list(predicted_names) == [UNNAMED_CLASS]:
        notes.append("The predictions name no classes, so all count as one.")
        return
    # The order of a model's classes need not be that of the labels, so a class number is never used as an index.
    example_name = true_names[0] if all(map(str.isdecimal, true_names)) else predicted_names[0]
    raise InputError(
        f"no class is in both sets: the labels have {_format_names(true_names)}, the predictions "
        f"{_format_names(predicted_names)}; map them with --class-names, as in {example_name}=NAME, "
        "or count all as one class with --one-class"
    )
