"""The memory layout of tracks, detections and scene statistics, as the kernels read them."""

import numpy as np

# Columns of the detection table, an (n, COLUMN_COUNT) float64 array sorted by X. The box is in pixels.
X, Y, WIDTH, HEIGHT, CONFIDENCE, CLASS_ID = range(6)
SOURCE_INDEX = 6  # row in the caller's `Detections`
EVIDENCE = 7  # normalised confidence: 0 at `start_confidence`, 1 at the detector's mean level above it
DUPLICATION = 8  # overlap with a stronger detection times the difference in evidence
OVERLAP = 9  # fraction shared with a confirmed track other than its own
NOISE_FACTOR = 10  # on the standard deviation of the measurement noise
TRACK_SERIAL = 11  # of the track that it updated; 0 if none
TRACK_ID = 12  # of that track; 0 if unconfirmed
COLUMN_COUNT = 13

# A filter estimates one coordinate of a box: its value, its rate per second, and their covariance matrix.
VALUE, RATE, VARIANCE, COVARIANCE, RATE_VARIANCE = range(5)

# Each box is filtered twice. The association filter smooths strongly: it gates, coasts and gives the velocity. The
# output filter trusts the detector as far as its measured noise allows, and gives the box.
ASSOCIATION_FILTER, OUTPUT_FILTER = range(2)

STRIPE_COUNT = 4
BINS_PER_STRIPE = 18  # 5 of hue, 5 of saturation and 8 of value
DESCRIPTOR_LENGTH = STRIPE_COUNT * BINS_PER_STRIPE
CLASS_SLOT_COUNT = 3

TRACK_DTYPE = np.dtype(
    [
        ("filters", np.float64, (2, 4, 5)),
        ("innovation", np.float64, (4,)),  # of the last update, in pixels
        ("log_noise_factor", np.float64),  # on the standard deviation of the process noise
        ("mean_position", np.float64, (2,)),  # exponential moving average, in pixels
        ("score", np.float64),
        ("confidence", np.float64),  # of the last detection
        ("occlusion", np.float64),  # fraction covered by other tracks' detections
        ("age", np.float64),  # seconds
        ("time_since_update", np.float64),  # seconds; infinite once the track has ended
        ("class_votes", np.float64, (CLASS_SLOT_COUNT,)),  # descending
        ("class_ids", np.int64, (CLASS_SLOT_COUNT,)),
        ("hit_count", np.int64),
        ("miss_count", np.int64),  # consecutive
        ("serial", np.int64),  # from 1, in order of creation
        ("id", np.int64),  # 0 until confirmed
        ("is_reported", np.int64),
        ("is_lost", np.int64),  # no longer associated; a new track may inherit its id
        ("descriptor_weight", np.float64),  # 0 without a descriptor
        ("descriptor", np.float32, (DESCRIPTOR_LENGTH,)),
    ]
)
UNASSIGNED_ID = -1  # of a track between its confirmation and `association.assign_ids`

# What a tracker learns about its detector and footage. Each estimate is a running mean and its sample count.
MEAN, COUNT = range(2)
SCENE_DTYPE = np.dtype(
    [
        ("logit", np.float64, (2,)),  # of the detections from `start_confidence`, relative to it
        ("measurement_noise", np.float64, (4, 2)),  # of each coordinate, in box scales
        ("speed", np.float64, (2,)),  # box scales per second
        ("log_noise_factor", np.float64, (2,)),
        ("same_distance", np.float64, (2,)),  # log descriptor distance between a track and its detection
        ("other_distance", np.float64, (2,)),  # and another track's detection
        ("last_serial", np.int64),
        ("last_id", np.int64),
    ]
)


def create_scene_statistics() -> np.ndarray:
    """Return a `SCENE_DTYPE` array of length 1 that holds the priors."""
    priors = (1.5, 3), [(0.05, 3)] * 4, (1, 10), (0, 10), (-3.7, 10), (-1.9, 10)
    return np.array([(*priors, 0, 0)], SCENE_DTYPE)
