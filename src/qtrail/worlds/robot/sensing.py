"""All that the task knows of a robot: what ROS's Odometry and LaserScan messages can carry."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from qtrail.core.arrays import Array, Floats

SECTORS = 12


class Odometry(NamedTuple):
    x: float
    y: float
    orientation: tuple[float, float, float, float]  # A quaternion: x, y, z, w.

    @property
    def heading(self) -> float:
        x, y, z, w = self.orientation
        return math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)


@dataclass(frozen=True, eq=False)
class Scan:
    """A LaserScan's fields, all of them 32-bit floats, read as REP 117 says."""

    ranges: Array
    angle_min: float
    angle_increment: float
    range_min: float
    range_max: float

    @property
    def angles(self) -> Floats:
        return self.angle_min + self.angle_increment * np.arange(len(self.ranges), dtype=float)

    @cached_property
    def distances(self) -> Floats:
        """Each beam's: 0 if too close to measure, infinite if nothing is there, NaN if invalid."""
        ranges = self.ranges.astype(float)
        # Drivers that predate the convention give 0 for no echo, so such a value is no collision.
        valid = np.isinf(ranges) | ((self.range_min <= ranges) & (ranges <= self.range_max))
        return np.where(valid & (ranges != 0), np.maximum(ranges, 0), np.nan)

    @cached_property
    def nearest(self) -> float:
        """NaN if no beam is valid."""
        return float(np.fmin.reduce(self.distances, initial=np.nan))

    @cached_property
    def sectors(self) -> Floats:
        """The nearest thing in each direction, anticlockwise from straight ahead."""
        nearest = np.full(SECTORS, np.inf)
        sector = np.floor(self.angles * (SECTORS / math.tau) + 0.5).astype(int) % SECTORS
        np.fmin.at(nearest, sector, self.distances)
        return nearest


class Reading(NamedTuple):
    odometry: Odometry
    scan: Scan


class Robot(Protocol):
    def reset(self, seed: int | None) -> Reading:
        """Go back to the start."""

    def drive(self, speed: float, turn_rate: float) -> Reading:
        """Move for one control period."""

    def stop(self) -> None: ...

    def close(self) -> None: ...
