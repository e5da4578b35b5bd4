"""Training from settings and data sets: the validation split, anchors and checkpoints."""

import logging
import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from sitecascade.core import boxes
from sitecascade.core.dataset import Dataset
from sitecascade.core.errors import InputError
from sitecascade.core.files import PathLike, check_output
from sitecascade.neural.anchors import cluster_anchors
from sitecascade.neural.architectures import NetworkSpec
from sitecascade.neural.backbones import check_backbone
from sitecascade.neural.crops import CropSource
from sitecascade.neural.devices import choose_device, limit_threads
from sitecascade.neural.model import Model
from sitecascade.neural.model_file import read_model, write_model
from sitecascade.neural.settings import Settings
from sitecascade.neural.training import Progress, Trainer
from sitecascade.slicing.datasets import slice_dataset

logger = logging.getLogger(__name__)

_VALIDATION_FRACTION = 0.1
_MIN_SAMPLES_TO_HOLD_OUT = 20


def fit_model(
    settings: Settings,
    datasets: Sequence[Dataset],
    validation: Dataset | None,
    progress: Progress | None,
    checkpoint: PathLike | None,
    resume: bool,
) -> Model:
    """Train as `NeuralDetector.fit` describes."""
    config = settings.get_training_config()
    budget = settings.get_budget()
    device = choose_device(settings.device)
    check_backbone(config["backbone"], None if resume else settings.weights)
    _check_checkpoint(checkpoint, resume)
    if any(map(_is_patch_dataset, datasets)):
        raise InputError("a network trains on whole images with boxes; only the cascade accepts cropped patches")
    labelled = [data for data in datasets if any(len(sample.labels) for sample in data)]
    class_names = tuple(dict.fromkeys(str(name) for data in labelled for name in data.class_names))
    training, held_out = _split_datasets(datasets, validation, config["random_state"])
    source = _build_crop_source(training, class_names, config)
    if not len(source.objects):
        raise InputError("there are no usable boxes to train on")
    validation_source = _build_crop_source(held_out, class_names, config)
    run = {**config, "classes": class_names, "labels": zlib.crc32(source.objects.xyxy.tobytes())}

    def create_trainer(model: Model) -> Trainer:
        return Trainer(model, source, validation_source if len(validation_source.objects) else None, device)

    def save_checkpoint() -> None:
        if checkpoint is not None:
            write_model(checkpoint, {**model.to_dict(), "run": run, "optimiser": trainer.optimiser.state_dict()})

    with limit_threads(settings.n_jobs), torch.random.fork_rng([]):
        torch.default_generator.manual_seed(config["random_state"])
        if resume and checkpoint is not None:
            with read_model(checkpoint) as content:
                _check_same_run(content.get("run"), run)
                # A checkpoint of format 1 has no object sizes.
                model = replace(Model.from_dict(content), object_size_range=source.compute_object_size_range())
                trainer = create_trainer(model)
                trainer.optimiser.load_state_dict(content["optimiser"])
        else:
            model = _create_model(config, settings.weights, class_names, source)
            trainer = create_trainer(model)
        logger.info("training %s on %s, in crops of %d pixels", config["arch"], device, trainer.crop_size)
        trainer.run(budget, save_checkpoint, progress)
    model.network.eval()
    return model


def _is_patch_dataset(data: Dataset) -> bool:
    covered = [sample.labels.xyxy.tolist() == [[0, 0, *(sample.size or ())]] for sample in data if len(sample.labels)]
    return bool(covered) and all(covered)


def _check_checkpoint(path: PathLike | None, resume: bool) -> None:
    exists = path is not None and check_output(path).exists()
    if resume and not exists:
        raise InputError(f"there is no checkpoint to resume{f' at {path}' if path else ''}")
    if exists and not resume:
        raise InputError(f"{path} contains an earlier run: resume it, or delete it to start again")


def _check_same_run(stored: dict[str, Any] | None, run: dict[str, Any]) -> None:
    if stored is None:
        raise InputError("a finished model, not a checkpoint")
    if changed := [name for name, value in run.items() if stored[name] != value]:
        raise InputError(f"cannot resume it, since these have changed: {', '.join(changed)}")


def _split_datasets(
    datasets: Sequence[Dataset], validation: Dataset | None, seed: int
) -> tuple[list[Dataset], list[Dataset]]:
    """Return the training and validation sets. Video is split in time; images at random, as they may be sorted."""
    if validation is not None:
        return list(datasets), [validation]
    training = []
    held_out = []
    for data in datasets:
        order = np.arange(len(data)) if data.video is not None else np.random.default_rng(seed).permutation(len(data))
        training_count = len(data) - int(_VALIDATION_FRACTION * len(data)) * (len(data) >= _MIN_SAMPLES_TO_HOLD_OUT)
        training.append(data[np.sort(order[:training_count])])
        held_out.append(data[np.sort(order[training_count:])])
    return training, held_out


def _build_crop_source(datasets: Sequence[Dataset], class_names: tuple[str, ...], config: dict[str, Any]) -> CropSource:
    parts = [
        data.remap_classes(
            [class_names.index(name) if name in class_names else -1 for name in data.class_names], class_names
        )
        for data in datasets
    ]
    if config["tiles"]:
        parts += [slice_dataset(data, config["tiles"]) for data in parts]
    return CropSource(parts, config["input_size"], config["overhead"])


def _create_model(
    config: dict[str, Any], weights: PathLike | None, names: tuple[str, ...], source: CropSource
) -> Model:
    aspect = 1.0
    anchors = None
    if config["arch"] == "yolov3":
        anchors = cluster_anchors(boxes.get_sizes(source.objects.xyxy)).tolist()
        if len(source.aspect_ratios) == 1:  # one camera: a square input would spend time on padding
            (aspect,) = source.aspect_ratios
    spec = NetworkSpec(config["arch"], config["backbone"], names, config["input_size"], aspect, anchors)
    return Model(
        spec,
        spec.build_network(weights),
        config,
        pretrained=weights is not None,
        object_size_range=source.compute_object_size_range(),
    )
