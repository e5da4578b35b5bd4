"""A synthetic construction site seen from a crane, with exact labels."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from sitecascade.core import boxes
from sitecascade.core.dataset import Dataset, Frame, Sample
from sitecascade.core.detections import Detections
from sitecascade.core.errors import InputError
from sitecascade.core.files import PathLike, atomic_path, check_output
from sitecascade.core.parallel import thread_map
from sitecascade.synth import figures
from sitecascade.synth.camera import ALTITUDE_METRES, FULL_SIZE, PIXELS_PER_METRE, Camera
from sitecascade.synth.ground import apply_exposure
from sitecascade.synth.meshes import Mesh
from sitecascade.synth.scenes import LANE_Y_METRES, ROLLER_Y_METRES, SCENES
from sitecascade.synth.traffic import Traffic, Vehicle

MIN_SIZE = (320, 240)
MAX_SECONDS = 3600
MAX_WORKERS = 50
_NOISE_DEVIATION = 2.5
_NOISE_SHIFTS = 2**18


class SyntheticSite:
    """A clip of workers among cones, tape, barriers and red vehicles. Iterating gives its frames, uncompressed.

    Parameters
    ----------
    scene : "paved", "gravel" or "car"
        Well lit with an overexposed patch; overexposed gravel; a car behind a single worker.
    seconds : float
        At 25 frames a second. A longer clip begins like a shorter one.
    seed : int
        Changes the workers, the vehicles' paths and the noise, but not the site.
    size : (width, height)
        A smaller image shows the middle of the site, with workers of the same size.
    workers : int, optional
        Four by default, and one in the scene "car".
    in_view : bool
        Every worker is in the image from the first frame. By default every second worker walks in.
    freeze : (start, stop), optional
        The seconds between which no worker moves.
    vehicles : bool

    Examples
    --------
    >>> data = SyntheticSite(seconds=2, size=(640, 360), in_view=True).dataset()
    >>> len(data), len(data[0].labels)
    (50, 4)
    """

    fps = 25.0

    def __init__(
        self,
        scene: str = "paved",
        seconds: float = 12,
        seed: int = 0,
        *,
        size: tuple[int, int] = FULL_SIZE,
        workers: int | None = None,
        in_view: bool = False,
        freeze: tuple[float, float] | None = None,
        vehicles: bool = True,
    ) -> None:
        _validate_parameters(scene, seconds, seed, size, workers)
        self.scene = scene
        self.seed = seed
        self.size = size
        self.frame_count_hint = max(round(seconds * self.fps), 1)
        scenery = SCENES[scene]()
        rng = np.random.default_rng([seed, list(SCENES).index(scene)])
        self._camera = Camera(size, scenery.sun)
        count = workers if workers is not None else 1 if scene == "car" else 4
        self._workers = [figures.build_worker(index, rng) for index in range(count)]
        self._wind = rng.uniform(0, 2 * np.pi, (len(scenery.tapes) + 1, 2))
        traffic = Traffic(scenery.obstacles, self._camera.half_extent, rng)
        self._vehicles = _populate_traffic(traffic, scene, count, in_view, vehicles, rng)
        self._poses = np.empty((len(self), count, 4))
        self._vehicle_positions = np.empty((len(self), len(self._vehicles), 2))
        for index in range(len(self)):
            self._poses[index] = np.reshape([walker.get_pose() for walker in traffic.walkers], (-1, 4))
            self._vehicle_positions[index] = np.reshape([vehicle.position for vehicle in traffic.vehicles], (-1, 2))
            traffic.advance(1 / self.fps, frozen=freeze is not None and freeze[0] <= index / self.fps < freeze[1])

    def __len__(self) -> int:
        return self.frame_count_hint

    def __iter__(self) -> Iterator[Frame]:
        return map(self.frame, range(1, len(self) + 1))

    def frame(self, number: int) -> Frame:
        """Render the frame `number`, counted from 1."""
        index = self._get_index(number)
        time = index / self.fps
        unexposed, gain, empty, noise = self._background
        gusts = 0.6 * np.sin(5.3 * time + self._wind[:, 0]) + 0.4 * np.sin(8.9 * time + self._wind[:, 1])
        meshes = [
            tape.transform(0, 0, swing=gust) for tape, gust in zip(SCENES[self.scene]().tapes, gusts, strict=False)
        ]
        meshes += [
            mesh.transform(x, y) for mesh, (x, y) in zip(self._vehicles, self._vehicle_positions[index], strict=True)
        ]
        people = zip(self._workers, self._poses[index], strict=True)
        # In perspective, workers nearer the image centre occlude those further out.
        for worker, (x, y, heading, swing) in sorted(people, key=lambda pair: -np.hypot(*pair[1][:2])):
            meshes.append(worker.mesh.transform(x, y, 0, heading, swing))
        scene = unexposed.copy()
        image = empty.copy()
        for region in self._camera.draw(scene, meshes):
            image[region] = apply_exposure(scene[region], gain[region])
        shift = np.random.default_rng([self.seed, number]).integers(_NOISE_SHIFTS)
        drift = 1 + 0.015 * np.sin(0.4 * time + self._wind[-1, 0])  # thin cloud
        cv2.addWeighted(image, drift, noise[shift : shift + image.size].reshape(image.shape), 1, -128, dst=image)
        return Frame(image, number, time)

    def labels(self, number: int) -> Detections:
        """Return a square around each worker's head and shoulders, with ids from 1; `ignore` if truncated."""
        height, width = np.reshape([(worker.height, worker.width) for worker in self._workers], (-1, 2)).T
        centres = self._camera.project(np.c_[self._poses[self._get_index(number), :, :2], height])
        sides = width * PIXELS_PER_METRE * ALTITUDE_METRES / (ALTITUDE_METRES - height)
        uncropped = boxes.from_centres(centres.round(2), 2 * (sides[:, None] / 2).round(2))
        clipped = boxes.clip_boxes(uncropped, *self.size)
        labels = Detections(clipped, tracker_id=np.arange(len(clipped)) + 1, ignore=(clipped != uncropped).any(axis=1))
        return labels[boxes.get_sizes(clipped).min(axis=1) >= 1]

    def dataset(self) -> Dataset:
        """Return all frames with their labels. Images are rendered on demand."""
        samples = [Sample(f"frame {n}", self.labels(n), frame=n, size=self.size) for n in range(1, len(self) + 1)]
        return Dataset(samples, ("worker",), self)

    def write(
        self,
        output_directory: PathLike,
        n_jobs: int | None = None,
        progress: Callable[[str, int, int], None] | None = None,
    ) -> tuple[Path, Path]:
        """Write `video.mp4` (H.264) and `gt.txt` (MOTChallenge) into `output_directory`, and return their paths."""
        from sitecascade.io.datasets import save_dataset
        from sitecascade.io.video import VideoWriter

        try:
            Path(output_directory).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot make the directory {output_directory}: {error.strerror}") from error
        video, labels = (check_output(Path(output_directory, name)) for name in ("video.mp4", "gt.txt"))
        with atomic_path(labels) as labels_draft, atomic_path(video) as video_draft:
            save_dataset(_remove_class_names(self.dataset()), labels_draft, "mot", images=False)
            with VideoWriter(video_draft, self.fps, crf=23, preset="veryfast") as writer:
                for frame in thread_map(self.frame, range(1, len(self) + 1), n_jobs):
                    writer.write(frame.image)
                    if progress:
                        progress("Drawing the site", frame.number, len(self))
        return video, labels

    def _get_index(self, number: int) -> int:
        if not 1 <= number <= len(self):
            raise InputError(f"the clip has the frames 1 to {len(self)}, not {number}")
        return number - 1

    @cached_property
    def _background(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The background before exposure, its gain, the exposed background, and noise that each frame crops."""
        scenery = SCENES[self.scene]()
        width, height = self.size
        left, top = (FULL_SIZE[0] - width) // 2, (FULL_SIZE[1] - height) // 2
        image, gain = (
            uncropped[top : top + height, left : left + width] for uncropped in (scenery.image, scenery.gain)
        )
        noise = np.random.default_rng(self.seed).standard_normal(image.size + _NOISE_SHIFTS, np.float32)
        return image, gain, apply_exposure(image, gain), (noise * _NOISE_DEVIATION + 128.5).astype(np.uint8)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_background"}


def _remove_class_names(data: Dataset) -> Dataset:
    """Drop the name of a single class, or number several from 1, since MOTChallenge rows have no names."""
    numbers = tuple(str(index + 1) for index in range(len(data.class_names)))
    return replace(data, class_names=numbers) if len(numbers) > 1 else data.as_one_class()


def _validate_parameters(scene: str, seconds: float, seed: int, size: tuple[int, int], workers: int | None) -> None:
    if scene not in SCENES:
        raise InputError(f"no scene is named {scene!r}; there are {', '.join(SCENES)}")
    if not 0 < seconds <= MAX_SECONDS:
        raise InputError(f"seconds must be above 0 and at most {MAX_SECONDS}, not {seconds}")
    if seed < 0:
        raise InputError(f"the seed must be 0 or more, not {seed}")
    if not all(
        minimum <= length <= maximum for minimum, length, maximum in zip(MIN_SIZE, size, FULL_SIZE, strict=True)
    ):
        raise InputError(f"the size must be from {MIN_SIZE} to {FULL_SIZE}, not {size}")
    if workers is not None and not 0 <= workers <= MAX_WORKERS:
        raise InputError(f"there can be 0 to {MAX_WORKERS} workers, not {workers}")


def _populate_traffic(
    traffic: Traffic, scene: str, workers: int, in_view: bool, vehicles: bool, rng: np.random.Generator
) -> list[Mesh]:
    """Set the initial positions, and return the vehicles. Worker 1 walks ahead of the car or beside the dumper."""
    direction = int(rng.choice([-1, 1]))
    target_speed = rng.uniform(1.1, 1.4)
    extent = traffic.bounds[0]
    x, y = -direction * extent * rng.uniform(0.4, 0.8), min(LANE_Y_METRES, traffic.bounds[1])
    if scene == "car":
        fleet = [
            (
                figures.build_car(),
                Vehicle(np.array([x - 8 * direction, LANE_Y_METRES]), direction, 2.4, (2.05, 0.95), 2.4),
            )
        ]
        goal = direction * extent * 0.8
    else:
        roller_x = rng.uniform(-extent, extent)
        fleet = [
            (
                figures.build_dumper(),
                Vehicle(
                    np.array([x - 0.5 * direction, LANE_Y_METRES]), direction, target_speed, (1.2, 0.64), target_speed
                ),
            ),
            (
                figures.build_roller(),
                Vehicle(np.array([roller_x, ROLLER_Y_METRES]), -direction, 0.6, (0.68, 0.35), 0.6),
            ),
        ]
        y = LANE_Y_METRES - 1.15
        goal = x + direction * extent * rng.uniform(0.4, 0.8)
    fleet = fleet if vehicles else []
    traffic.vehicles += [vehicle for _, vehicle in fleet]
    if workers:
        traffic.add_walker(np.array([x, y]), np.array([goal, y]), target_speed)
    for index in range(1, workers):
        position = traffic.sample_free_position() if in_view or index % 2 == 0 else traffic.sample_entry_position()
        traffic.add_walker(position, traffic.sample_free_position(position))
    return [mesh.transform(0, 0, heading=0 if vehicle.direction > 0 else np.pi) for mesh, vehicle in fleet]
