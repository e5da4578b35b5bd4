"""Simulated motion: workers walk, stop, turn and pass each other, and vehicles brake for them."""

from dataclasses import dataclass

import numpy as np

_STRIDE_METRES = 1.4  # two steps
_CLEARANCE_METRES = 0.45  # from a worker's centre to a prop or a vehicle
_WORKER_SPACING_METRES = 0.7  # between the centres of two workers
_TURN_RADIANS_PER_SECOND = 4.0
_ACCELERATION = 3.0  # metres per second squared


@dataclass
class Vehicle:
    """Drives along x, in the `direction` 1 or -1, and wraps around after leaving the image."""

    position: np.ndarray
    direction: int
    cruise_speed: float
    half_size: tuple[float, float]
    speed: float = 0.0

    def get_footprint(self) -> np.ndarray:
        """Return the xyxy ground footprint in metres."""
        return np.r_[self.position - self.half_size, self.position + self.half_size]

    def drive(self, workers: np.ndarray, half_extent: float, step_seconds: float) -> None:
        """Advance by one time step, braking for a worker ahead."""
        ahead, aside = (workers - self.position).T
        gaps = ahead * self.direction - self.half_size[0]
        gap = gaps[(gaps > 0) & (np.abs(aside) < self.half_size[1] + 0.35)].min(initial=np.inf)
        self.speed = min(self.speed + 1.5 * step_seconds, self.cruise_speed, max(1.1 * (gap - 0.6), 0))
        self.position[0] += self.direction * self.speed * step_seconds
        if self.position[0] * self.direction > half_extent + self.half_size[0] + 1.5:
            self.position[0] *= -1


@dataclass
class Walker:
    """Walks to `goal`, or past another worker, until it arrives or `timeout_seconds` expires; then may rest."""

    position: np.ndarray
    goal: np.ndarray
    target_speed: float
    timeout_seconds: float
    heading: float
    speed: float
    gait: float = 0.0
    rest_seconds: float = 0.0
    passing: Walker | None = None

    def get_pose(self) -> tuple[float, float, float, float]:
        """Return x, y, the heading of the shoulders, and the swing of the limbs."""
        swing = np.sin(self.gait) * min(self.speed / 1.2, 1)
        return self.position[0], self.position[1], self.heading + 0.1 * swing, swing


class Traffic:
    """The workers and vehicles. Workers stay within `bounds` metres of the centre; the image spans `half_extent`."""

    def __init__(self, obstacles: np.ndarray, half_extent: np.ndarray, rng: np.random.Generator) -> None:
        self.half_extent = half_extent
        self.bounds = 0.91 * half_extent - 0.45  # heads lean outwards, and must stay in the image
        self.walkers: list[Walker] = []
        self.vehicles: list[Vehicle] = []
        self._props = obstacles
        self._rng = rng

    def add_walker(self, position: np.ndarray, goal: np.ndarray, target_speed: float | None = None) -> None:
        """Add a worker who is already walking towards `goal`."""
        target_speed = target_speed or self._rng.uniform(1.0, 1.6)
        direction = goal - position
        heading = np.arctan2(direction[1], direction[0])
        gait = self._rng.uniform(0, 7)
        self.walkers.append(
            Walker(position, goal, target_speed, np.hypot(*direction) / target_speed + 2, heading, target_speed, gait)
        )

    def sample_free_position(self, origin: np.ndarray | None = None) -> np.ndarray:
        """Sample a visible position clear of obstacles, with a clear path from `origin`; else the best candidate."""
        positions = self._rng.uniform(-self.bounds, self.bounds, (40, 2))
        if origin is None:
            people = np.array([np.tile(walker.position, 2) for walker in self.walkers]).reshape(-1, 4)
            clearance = _compute_clearance(positions, np.vstack([self._get_obstacles(), people]))
        else:
            paths = origin + (positions - origin) * np.linspace(0.1, 1, 24)[:, None, None]
            clearance = _compute_clearance(paths, self._props).min(axis=0)
        return positions[np.argmax(np.minimum(clearance, 0.55 if origin is not None else 1))]

    def sample_entry_position(self) -> np.ndarray:
        """Sample a position just outside the image, from which a worker can walk in."""
        positions = self._rng.uniform(-1, 1, (40, 2))
        positions /= np.abs(positions).max(axis=1, keepdims=True)
        paths = positions * (self.half_extent + np.linspace(0.4, -2.5, 8)[:, None, None])
        return paths[0, np.argmax(np.minimum(_compute_clearance(paths, self._get_obstacles()).min(axis=0), 0.7))]

    def advance(self, step_seconds: float, frozen: bool) -> None:
        """Advance the simulation by `step_seconds`. If `frozen`, only vehicles move."""
        positions = np.array([walker.position for walker in self.walkers]).reshape(-1, 2)
        for vehicle in self.vehicles:
            vehicle.drive(positions, self.half_extent[0], step_seconds)
        if frozen:
            return
        obstacles = self._get_obstacles()
        for index, walker in enumerate(self.walkers):
            self._update_goal(walker, step_seconds)
            self._move_walker(walker, obstacles, np.delete(positions, index, axis=0), step_seconds)
            positions[index] = walker.position

    def _get_obstacles(self) -> np.ndarray:
        return np.vstack([self._props, *(vehicle.get_footprint() for vehicle in self.vehicles)])

    def _update_goal(self, walker: Walker, step_seconds: float) -> None:
        rng = self._rng
        if walker.rest_seconds > 0:
            walker.rest_seconds -= step_seconds
            return
        walker.timeout_seconds -= step_seconds
        if walker.passing is not None:
            direction = walker.passing.position - walker.position
            walker.goal = np.clip(
                walker.passing.position + 2.5 * direction / np.hypot(*direction), -self.bounds, self.bounds
            )
            if np.hypot(*direction) < 1.3:
                walker.passing = None
                walker.timeout_seconds = 4
        if np.hypot(*(walker.goal - walker.position)) > 0.5 and walker.timeout_seconds > 0:
            return
        walker.rest_seconds = rng.uniform(0.8, 3) if rng.random() < 0.45 else 0
        walker.goal = self.sample_free_position(walker.position)
        walker.target_speed = rng.uniform(1.0, 1.6)
        walker.timeout_seconds = rng.uniform(2.5, 7)
        walker.passing = None
        others = [other for other in self.walkers if np.hypot(*(other.position - walker.position)) > 1.5]
        if others and rng.random() < 0.45:
            walker.passing = min(others, key=lambda other: float(np.hypot(*(other.position - walker.position))))

    def _move_walker(self, walker: Walker, obstacles: np.ndarray, others: np.ndarray, step_seconds: float) -> None:
        direction = walker.goal - walker.position
        direction /= max(np.hypot(*direction), 1e-6)
        away = walker.position - np.vstack([np.clip(walker.position, obstacles[:, :2], obstacles[:, 2:]), others])
        distance = np.maximum(np.hypot(*away.T), 1e-6)
        away /= distance[:, None]
        clearance = distance - np.repeat([_CLEARANCE_METRES, _WORKER_SPACING_METRES], [len(obstacles), len(others)])
        # An obstacle ahead deflects the worker tangentially.
        beside = away[:, ::-1] * (1, -1)
        avoidance_weights = np.clip(1 - clearance / 0.6, 0, 1) * np.maximum(-away @ direction, 0)
        direction += avoidance_weights @ (away + beside * np.where(beside @ direction < 0, -1, 1)[:, None])
        heading_error = (np.arctan2(direction[1], direction[0]) - walker.heading + np.pi) % (2 * np.pi) - np.pi
        resting = walker.rest_seconds > 0
        rate = (0.15 if resting else 1) * _TURN_RADIANS_PER_SECOND
        walker.heading += min(max(6 * heading_error, -rate), rate) * step_seconds
        desired_speed = 0 if resting else walker.target_speed * max(np.cos(heading_error), 0.2)
        walker.speed += min(
            max(desired_speed - walker.speed, -1.5 * _ACCELERATION * step_seconds), _ACCELERATION * step_seconds
        )
        walker.gait += 2 * np.pi * walker.speed * step_seconds / _STRIDE_METRES
        ahead = walker.speed * step_seconds * np.array([np.cos(walker.heading), np.sin(walker.heading)])
        moved = walker.position + ahead + np.clip(-clearance, 0, 1.5 * step_seconds) @ away
        limit = np.maximum(self.bounds, np.abs(walker.position))  # those still walking in are outside the bounds
        walker.position = np.clip(moved, -limit, limit)


def _compute_clearance(positions: np.ndarray, obstacles: np.ndarray) -> np.ndarray:
    """Return the distance in metres from each position to the nearest obstacle."""
    points = positions[..., None, :]
    return np.linalg.norm(points - np.clip(points, obstacles[:, :2], obstacles[:, 2:]), axis=-1).min(axis=-1)
