"""Rates, such as alpha and epsilon, that fall with episodes or with visits."""

from typing import NamedTuple

import numpy as np

from qtrail.core.arrays import Floats, Record, record
from qtrail.core.compile import rule

SCHEDULE = record(level=np.float64, decay=np.float64, half_life=np.float64, floor=np.float64)


class Schedule(NamedTuple):
    level: float
    decay: float
    half_life: float
    floor: float


# Counting visits, not episodes, lets one default suit worlds of every size and any budget.
DEFAULT_SCHEDULES = {
    "alpha": Schedule(level=1.0, decay=0.0, half_life=50.0, floor=0.001),
    "epsilon": Schedule(level=1.0, decay=0.0, half_life=100.0, floor=0.1),
}


def with_alpha_half_life(half_life: float) -> dict[str, Schedule]:
    """The default schedules, for an agent whose targets are more or less noisy."""
    return DEFAULT_SCHEDULES | {"alpha": DEFAULT_SCHEDULES["alpha"]._replace(half_life=half_life)}


@rule
def current_rate(schedule: Record, visits: Floats, index: int) -> float:
    """level / (1 + visits / half_life), down to the floor."""
    rate: float = schedule["level"]
    if schedule["half_life"] > 0:
        rate = rate * schedule["half_life"] / (schedule["half_life"] + visits[index])
        rate = max(rate, schedule["floor"])
    return rate


@rule
def next_rate(schedule: Record, visits: Floats, index: int) -> float:
    """The rate for one more visit, which is counted if the schedule needs it."""
    rate = current_rate(schedule, visits, index)
    if schedule["half_life"] > 0:
        visits[index] += 1
    return rate


@rule
def decay(schedule: Record) -> None:
    schedule["level"] = max(schedule["level"] - schedule["decay"], schedule["floor"])
