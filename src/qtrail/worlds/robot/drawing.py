"""A room as a map of cells, and as a picture."""

import math
from typing import Any

import numpy as np
import shapely  # type: ignore[import-untyped]
from PIL import Image, ImageDraw

from qtrail.core.arrays import Array
from qtrail.core.board import Board
from qtrail.worlds.robot.course import Course
from qtrail.worlds.robot.simulator import SimulatedRobot
from qtrail.worlds.robot.task import RobotTask

_FACING = ("east", "north", "west", "south")
_PIXELS, _MARGIN, _SMOOTHING = 400, 10, 2


def board_of(course: Course, obstacles: list[Any]) -> Board:
    """A layer a heading. A wall is a cell at whose centre the robot would be too near something."""
    poses = course.poses
    columns, rows, _ = poses.sizes
    xs = poses.low[0] + course.side * (np.arange(columns) + 0.5)
    ys = poses.low[1] + course.side * (np.arange(rows) + 0.5)
    centres = np.stack(np.meshgrid(xs, ys[::-1]), axis=-1).reshape(-1, 2)
    tiles = np.array(["G" if course.at_goal(*centre) else "F" for centre in centres.tolist()])
    near = shapely.STRtree(obstacles).query(shapely.points(centres), "dwithin", course.too_close)
    tiles[near[0]] = "#"
    tiles[np.abs(centres - course.start).sum(axis=1).argmin()] = "S"
    tiles = tiles.reshape(rows, columns)
    states = np.arange(poses.size).reshape(poses.sizes).transpose(2, 1, 0)[:, ::-1]
    return Board(states.copy(), lambda layer: tiles, "FLR", lambda at: f"facing {_FACING[at]}")


class DrawnTask(RobotTask):
    """Renders the obstacles, the goal, the lidar's beams and the way that the robot has come."""

    robot: SimulatedRobot

    def reset(self, **details: Any) -> Any:
        self._trail: list[tuple[float, float]] = []
        return super().reset(**details)

    def render(self) -> Any:
        course, (odometry, scan) = self.course, self.reading
        self._trail.append(place := odometry[:2])
        pen = _Pen(course.area)
        pen.line(shapely.box(*course.area).exterior.coords, "#B8C4CE")
        ahead = np.array([math.cos(odometry.heading), math.sin(odometry.heading)])
        lengths = np.minimum(np.nan_to_num(scan.distances), scan.range_max)
        for angle, length in zip(scan.angles + odometry.heading, lengths, strict=True):
            pen.line([place, place + length * np.array([np.cos(angle), np.sin(angle)])], "#F3D9C4")
        for part in shapely.get_parts(self.robot.obstacles()):
            pen.shape(shapely.get_coordinates(part), "#4A5560", filled=part.area > 0)
        pen.disc(course.goal, max(course.goal_radius, course.side / 2), "#009E73")
        pen.line(self._trail, "#56B4E9", 3)
        pen.disc(place, course.radius, "#D55E00" if scan.nearest < course.too_close else "#0072B2")
        pen.line([place, place + course.radius * ahead], "white", 3)
        return pen.picture()


class _Pen:
    """Draws in metres."""

    def __init__(self, area: tuple[float, float, float, float]) -> None:
        left, bottom, right, top = area
        self._scale = _SMOOTHING * _PIXELS / max(right - left, top - bottom)
        self._top_left = np.array([left, top])
        width, height = np.add(self._pixels((right, bottom)), _SMOOTHING * _MARGIN)
        self._image = Image.new("RGB", (round(width), round(height)), "white")
        self._draw = ImageDraw.Draw(self._image)

    def _pixels(self, points: Any) -> Any:
        scaled = (np.asarray(points) - self._top_left) * (self._scale, -self._scale)
        return (scaled + _SMOOTHING * _MARGIN).ravel().tolist()

    def line(self, points: Any, colour: str, width: int = 1) -> None:
        self._draw.line(self._pixels(points), colour, _SMOOTHING * width, joint="curve")

    def shape(self, points: Array, colour: str, filled: bool) -> None:
        if filled:
            self._draw.polygon(self._pixels(points), colour)
        else:
            self.line(points, colour, 4)

    def disc(self, centre: tuple[float, float], radius: float, colour: str) -> None:
        x, y = centre
        self._draw.ellipse(
            self._pixels([(x - radius, y + radius), (x + radius, y - radius)]), colour
        )

    def picture(self) -> Array:
        return np.asarray(self._image.reduce(_SMOOTHING))
