"""Tuned values of training, one record for each concern, and the random streams."""

import math
from dataclasses import dataclass
from enum import IntEnum

from sitecascade.cascade.boosting.booster import Booster


class RandomStream(IntEnum):
    """The independent random sequences of one class. Changing a value changes every trained model.

    A stream of a sampling pass also identifies the pass in the grid search's cache.
    """

    FEATURE_POOL = 0
    ROTATION_TEST_PASS = 1
    ROTATION_TRAINING_PASS = 2
    ROTATION_BOOSTING = 3
    MINING_BOOSTING = 4
    CASCADE_BOOSTING = 5
    HELD_OUT_PASS = 9
    INITIAL_PASS = 10
    FIRST_MINING_PASS = 11  # mining round k uses this value plus k
    SECOND_STAGE_INITIAL_PASS = 20
    SECOND_STAGE_HELD_OUT_PASS = 21
    CALIBRATION_PASS = 22
    SECOND_STAGE_FIRST_MINING_PASS = 23
    SECOND_STAGE_SECOND_MINING_PASS = 24
    SECOND_STAGE_MINING_BOOSTING = 30
    SECOND_STAGE_FIRST_BOOSTING = 31
    SECOND_STAGE_SECOND_BOOSTING = 32
    MISSING_LABEL_BOOSTING = 40
    CLASS_CONFUSION_BOOSTING = 41
    CLASS_PASS = 42
    CLASS_BOOSTING = 43


@dataclass(frozen=True)
class ArchitectureConfig:
    """The values that differ between the single-stage and the two-stage detector."""

    scales_per_octave: int
    max_negative_iou: float  # with any object
    threshold_margin: float  # in score units, subtracted from the rejection thresholds
    regresses_boxes: bool


# Without a second stage, poorly localised windows must be negatives too; above 0.42 stumps cannot separate them.
SINGLE_STAGE = ArchitectureConfig(scales_per_octave=6, max_negative_iou=0.42, threshold_margin=0, regresses_boxes=False)
# The second stage rejects what the margin lets through.
TWO_STAGE = ArchitectureConfig(scales_per_octave=4, max_negative_iou=0.25, threshold_margin=1.0, regresses_boxes=True)


@dataclass(frozen=True)
class ImageConfig:
    """Reading and splitting of the training images."""

    stationary_window_seconds: float = 2.0  # around a labelled frame, in which its boxes are protected
    stationary_iou: float = 0.3
    min_region_cover_fraction: float = 0.3  # an object covered less by a motion region gets a region of its own
    min_images_per_class: int = 8  # kept in preference to others when not all fit into memory
    split_block_count: int = 5  # the middle one is held out; contiguous, so that it shows objects of its own


@dataclass(frozen=True)
class UnlabelledFrameConfig:
    """Negatives from unlabelled time-lapse frames."""

    max_count: int = 24  # for each video
    tile_scales: int = 3  # the side of a tile, in smallest objects
    unchanged_fraction: float = 0.6  # of the tiles; the others are ignored


@dataclass(frozen=True)
class FixedCameraConfig:
    """Recognition of images from one fixed camera."""

    min_image_count: int = 5  # for the median to be free of objects
    max_median_count: int = 25
    min_side_pixels: int = 128  # smaller images are cropped patches
    foreground_levels: int = 20
    max_foreground_fraction: float = 0.25
    min_match_fraction: float = 0.7


@dataclass(frozen=True)
class GeometryConfig:
    """Windows and NMS thresholds."""

    min_cell_pixels: float = 3
    min_cells_per_side: float = 5
    axis_cell_range: tuple[int, int] = (4, 24)
    margin_cells: int = 1
    second_stage_margin_cells: int = 2
    second_stage_resolution_factor: float = 1.5
    capacity_resolution_exponent: float = 0.1  # more samples support finer cells
    # Boxes around tiny objects vary mostly by labelling noise, and their smallest windows dominate the cost of a scan.
    max_tiny_scale_pixels: float = 22  # of the median label
    tiny_scales_per_octave: int = 3
    tiny_quantiles: tuple[float, float] = (0.12, 0.2)  # of the scales and of the aspect ratios that are not scanned
    min_untruncated_fraction: float = 0.75  # below it, truncated objects are typical and count for the size prior
    max_nms_iou: float = 0.45
    loose_nms_iou: float = 0.25
    nms_overlap_quantile: float = 0.99
    nms_overlap_factor: float = 2
    cross_class_overlap_quantile: float = 0.97
    cross_class_overlap_factor: float = 1.5
    unknown_max_scale_pixels: float = 4096.0


@dataclass(frozen=True)
class LooseAnnotationConfig:
    """Detection of boxes that are much larger than their objects."""

    min_difference_levels: int = 18  # from the background, for a foreground pixel
    min_foreground_pixels: int = 4
    min_box_count: int = 20
    max_foreground_fraction: float = 0.35  # tight boxes are more than half foreground
    min_centroid_offset_fraction: float = 0.1  # of the box size; tight boxes stay below half of this
    max_residual_variance_fraction: float = 0.5  # above it, position does not explain scale


@dataclass(frozen=True)
class AugmentationConfig:
    """Cropping, rotation and brightness."""

    crop_pixels: int = 512  # bounds the cost of augmenting a large image
    max_crop_shift_fraction: float = 0.4  # of half the crop
    max_log_gain: float = 0.25
    free_rotation_probability: float = 0.75
    max_square_log_aspect: float = 0.16
    max_square_rotation_radians: float = math.pi / 4
    max_elongated_rotation_radians: float = 0.3  # the rotated box of an elongated object is only an estimate
    min_visible_fraction: float = 0.85  # a box that the border cuts more is ignored
    distractor_probability: float = 0.6  # for a crop without an object; other motion needs as much variation


@dataclass(frozen=True)
class CopyPasteConfig:
    """Extraction and pasting of foreground cut-outs."""

    padding_fraction: float = 0.15  # of the box, on each side
    max_intersection_fraction: float = 0.02
    transparent_difference_levels: int = 14
    opacity_gain: int = 16
    max_border_opacity_fraction: float = 0.25
    min_relative_opacity: float = 0.6  # of the median over all cut-outs
    min_opacity_fraction: float = 0.02
    max_instances: int = 24
    expected_instances: int = 15
    max_cover_fraction: float = 0.2  # of the image
    max_log_zoom: float = 0.2
    max_log_stretch: float = 0.06
    max_log_gain: float = 0.25
    adjacent_probability: float = 0.4  # detectors fail where objects meet
    min_adjacent_distance_fraction: float = 0.4
    adjacent_distance_range_fraction: float = 0.7
    occlusion_probability: float = 0.15  # of a missing strip, as behind a post
    occlusion_fraction_range: tuple[float, float] = (0.1, 0.3)
    recolour_probability: float = 0.2  # a few labelled objects show few colours
    log_gamma_range: tuple[float, float] = (-1.3, 0.5)
    channel_log_gamma_deviation: float = 0.15
    max_occluded_fraction: float = 0.75  # an object that is covered more is ignored


@dataclass(frozen=True)
class SamplingConfig:
    """The length of a sampling pass, and the windows drawn from an image."""

    cells_per_object: int = 8000  # the scan budget for original images
    independent_image_budget_factor: int = 5  # images that are not video frames all have different backgrounds
    min_image_cost_cells: int = 5000
    objects_per_scan: int = 20
    min_scan_count: int = 8
    max_frame_count: int = 48  # frames are cheap to scan, but their samples take memory
    max_objects_per_image: int = 40
    proposal_shift_fraction: float = 0.09
    proposal_log_zoom: float = 0.11
    proposal_log_stretch: float = 0.07
    mean_log_scale_excess: float = 0.5  # of random windows over the smallest scale
    max_background_iou: float = 0.1
    max_negative_iou: float = 0.25
    near_object_shift_fraction: float = 0.7
    near_object_log_zoom: float = 0.7
    max_mined_windows: int = 3000
    hard_negative_nms_iou: float = 0.6


@dataclass(frozen=True)
class MiningConfig:
    """Sample collection for the cascade."""

    images_per_capacity_unit: int = 20  # more images show more variation, which needs more samples and trees
    max_capacity_factor: int = 3
    objects_per_pass: int = 500
    held_out_objects: int = 333
    negatives_per_scan: int = 40
    background_windows_per_scan: int = 200
    pool_size: int = 1500
    features_per_tree: int = 256
    stages_by_round: tuple[int, ...] = (32, 64, 128)  # the last value also applies to later rounds
    foreground_quantile: float = 0.6
    min_typical_foreground: float = 2  # of 255; a class with less gets no motion head
    min_foreground_fraction: float = 0.3  # of the typical foreground


@dataclass(frozen=True)
class RotationSelectionConfig:
    """The selection of the rotation mode for `turns="auto"`."""

    min_upright_log_aspect: float = 0.5
    training_objects: int = 300
    test_objects: int = 250
    pool_size: int = 800
    depth: int = 2
    stage_count: int = 64
    max_error_factor: float = 1.4  # augmentation may cost this much, since it helps on unseen objects
    error_margin: float = 0.01


@dataclass(frozen=True)
class HardnessOrderConfig:
    """The ordering of single-stage samples by hardness."""

    pool_size: int = 8000  # a weaker classifier would select samples that the final cascade finds easy
    features_per_tree: int = 1000
    stage_count: int = 128
    batch_size: int = 80
    max_batch_count: int = 20
    hard_samples_per_batch: tuple[int, int] = (39, 36)  # negatives, positives


@dataclass(frozen=True)
class CascadeConfig:
    """Boosting of the final cascade."""

    random_pool_size: int = 3000
    min_pool_size: int = 10
    initial_logit_per_temperature: float = 0.5  # single stage, before calibration


@dataclass(frozen=True)
class ClassifierConfig:
    """One second-stage ensemble."""

    booster: Booster
    tree_count: int
    pool_size: int


@dataclass(frozen=True)
class SecondStageConfig:
    """Training of the second-stage classifier."""

    mining_classifier: ClassifierConfig = ClassifierConfig(Booster(4, learning_rate=0.5), 48, 1000)
    # Two such ensembles are averaged; `tree_count` is multiplied by the capacity factor.
    classifier: ClassifierConfig = ClassifierConfig(Booster(4, learning_rate=0.25), 128, 4000)
    surround_fraction: float = 0.5  # of the feature pool, for tiny objects; larger ones gain nothing
    objects_per_pass: int = 320
    max_parallel_bytes: int = 200_000_000  # with more binned responses, the heads are fitted sequentially
    soft_label_iou_range: tuple[float, float] = (0.3, 0.75)  # the target rises from 0 to 1 across it
    positive_iou: float = 0.5
    easy_negatives_per_crop: int = 12
    hard_negatives_per_crop: int = 60
    threshold_margin: float = 0.3  # the classifier also receives windows that only a track would propose
    regressed_negatives_by_step: tuple[int, ...] = (20, 8)
    regressed_negative_nms_iou: float = 0.5
    jitters_per_regressed_negative: int = 3


@dataclass(frozen=True)
class CrossValidationConfig:
    """The small ensemble whose out-of-fold scores reveal missing labels and look-alike classes."""

    classifier: ClassifierConfig = ClassifierConfig(Booster(3, features_per_tree=96), 64, 1000)
    fold_count: int = 3


@dataclass(frozen=True)
class MissingLabelConfig:
    """Detection of objects that the labels omit."""

    probe_image_count: int = 16  # the other images are scanned only if these have omissions
    proposals_per_object: int = 8
    min_objects_per_image: int = 5
    windows_per_proposal: int = 20
    proposal_nms_iou: float = 0.5
    min_object_iou: float = 0.5
    max_cover_fraction: float = 0.4  # a proposal that a label covers more is no separate object
    max_label_iou: float = 0.2  # between two omissions
    min_object_count: int = 20
    score_quantile: float = 0.1  # of the labelled objects' scores; an omission scores higher
    min_missing_ratio: float = 0.1  # to the labelled objects
    max_missing_ratio: float = 1.5
    min_upper_fraction: float = 0.25  # of the omissions, that score above the labelled objects' median


@dataclass(frozen=True)
class ClassGroupConfig:
    """Grouping of look-alike classes, and the classifiers that separate a group's classes."""

    min_object_count: int = 15
    max_log_difference: float = 0.5  # of the median scales, and of the median aspect ratios
    coincident_iou: float = 0.4
    max_coincident_fraction: float = 0.1  # with more, one object has both labels
    min_balanced_error: float = 0.08
    objects_per_class: int = 600
    classifier: ClassifierConfig = ClassifierConfig(Booster(4, learning_rate=0.2, features_per_tree=128), 128, 2000)


@dataclass(frozen=True)
class ConfidenceConfig:
    """Platt scaling and the operating point."""

    objects_per_pass: int = 160
    true_positive_iou: float = 0.5
    imprecise_true_positive_iou: float = 0.3  # for tiny objects and loose annotations
    min_prior_logit: float = -2.0
    prior_precisions: tuple[float, float] = (4.0, 8.0)  # of the slope around 1 and the offset around 0
    min_class_true_positives: int = 10  # for a class to get a threshold of its own
    min_slope: float = 0.1
    min_operating_point: float = 0.2
    fallback_operating_point: float = 0.5


IMAGES = ImageConfig()
UNLABELLED_FRAMES = UnlabelledFrameConfig()
FIXED_CAMERA = FixedCameraConfig()
GEOMETRY = GeometryConfig()
LOOSE_ANNOTATIONS = LooseAnnotationConfig()
AUGMENTATION = AugmentationConfig()
COPY_PASTE = CopyPasteConfig()
SAMPLING = SamplingConfig()
MINING = MiningConfig()
ROTATION_SELECTION = RotationSelectionConfig()
HARDNESS_ORDER = HardnessOrderConfig()
CASCADE = CascadeConfig()
SECOND_STAGE = SecondStageConfig()
CROSS_VALIDATION = CrossValidationConfig()
MISSING_LABELS = MissingLabelConfig()
CLASS_GROUPS = ClassGroupConfig()
CONFIDENCE = ConfidenceConfig()
