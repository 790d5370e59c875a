"""What the page offers: the worlds and agents with their controls, and the lessons."""

from functools import cache
from typing import Any

from qtrail.agents.catalog import AGENTS
from qtrail.core.settings import Settings, Spec
from qtrail.lab import limits
from qtrail.lab.lessons import LESSONS
from qtrail.lab.setup import as_text
from qtrail.worlds.catalog import WORLDS

_TINY_RATE = 0.01  # A slider for a rate this small goes by powers of ten.


@cache
def catalog() -> dict[str, Any]:
    return {
        "worlds": [_entry(world) for world in WORLDS.values()],
        "agents": [_entry(agent) for agent in AGENTS.values()],
        "lessons": [lesson.plain() for lesson in LESSONS],
        "most_model_bytes": limits.MOST_MODEL_BYTES,
    }


def _entry(settings: type[Settings]) -> dict[str, Any]:
    schedules = getattr(settings, "default_schedules", {})
    tiny = [name for name, schedule in schedules.items() if schedule.level <= _TINY_RATE]
    controls = [_control(spec) | {"is_tiny": spec.name in tiny} for spec in settings.specs()]
    return settings.reference() | {"settings": controls}


def _control(spec: Spec) -> dict[str, Any]:
    return {
        "name": spec.name,
        "kind": spec.kind.__name__,
        "default": None if spec.default is None else as_text(spec.default),
        "help": spec.help,
        "low": spec.low,
        "open_low": spec.open_low,
        "high": min(spec.high, limits.HIGHEST.get(spec.name, spec.high)),
        "choices": spec.choices,
    }
