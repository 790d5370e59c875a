"""From the loose forms in which users describe a study to a checked `Study`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from qtrail.api.spaces import spaces_from
from qtrail.api.worlds import world as as_world
from qtrail.core.errors import QtrailError, unknown_name
from qtrail.core.settings import Spec, check_count
from qtrail.core.world import World, WorldSettings
from qtrail.experiments.energy import DEFAULT_WATTS, WATTS
from qtrail.experiments.sweep.scoring import METRICS
from qtrail.experiments.sweep.search import SEARCHES
from qtrail.experiments.sweep.space import Space
from qtrail.experiments.sweep.study import MOST_RUNS, Arena, Study, equal_effort
from qtrail.files.study_file import read_study
from qtrail.training import plan
from qtrail.training.devices import CPU, DEVICES
from qtrail.views.tables import value_text
from qtrail.worlds.catalog import WORLDS
from qtrail.worlds.gym.live import LiveWorld

NOT_EPISODES = (
    "A study's budget is in steps, since agents with longer episodes would get more experience. "
    "Give steps instead of episodes."
)
_TERMS = ("gamma", "steps", "evaluation_episodes")
_EFFORT = ("search", "trials", "seeds", "seed", "final_seeds")
_STUDY_KEYS = ("name", "worlds", "agents", "space", "metric", "watts", "device", *_EFFORT, *_TERMS)
_WORLD_KEYS = ("world", "label", "options", "best", *_TERMS)
_PLURALS = {"world": "worlds", "agent": "agents"}
_SEEDS, _LIVE_SEEDS = 30, 10
_EVALUATION_EPISODES = 20
_MAP_ROW = re.compile(r"[A-Z#. ]+")


def study_from(source: Any, given: Mapping[str, Any]) -> Study:
    """`source` is a study's file or the worlds. What is `given` overrides a file's keys."""
    given = {key: value for key, value in given.items() if value is not None}
    if (found := _read(source)) is None:
        return _study({"worlds": source} | given, None, {})
    (written, text), path = found, Path(source).expanduser()
    try:
        keys = {_PLURALS.get(key, key): value for key, value in written.items()}
        for key in (key for key in _PLURALS if written.keys() >= {key, _PLURALS[key]}):
            raise QtrailError(f"It has both {key} and {_PLURALS[key]}. List them all in one.")
        _check_keys("key", keys, _STUDY_KEYS)
        if given.keys() & {"agents", "space"}:
            raise QtrailError("A study's file says which agents and settings to try. Edit it.")
        return replace(_study({"name": path.stem} | keys | given, path.parent, given), source=text)
    except QtrailError as error:
        raise QtrailError(f"{source}: {error}") from None


def is_study(source: Any) -> bool:
    return _read(source) is not None


def _read(source: Any) -> tuple[dict[str, Any], str] | None:
    is_toml = isinstance(source, str | Path) and Path(source).suffix.lower() == ".toml"
    return read_study(Path(source).expanduser()) if is_toml else None


def _check_keys(kind: str, entry: Mapping[str, Any], known: Sequence[str]) -> None:
    for key in (key for key in entry if key not in known):
        if key == "episodes":
            raise QtrailError(NOT_EPISODES)
        raise unknown_name(kind, key, known)


def _study(keys: dict[str, Any], home: Path | None, overrides: Mapping[str, Any]) -> Study:
    if "worlds" not in keys:
        raise QtrailError("A study needs worlds.")
    spaces = spaces_from(keys.get("agents", "q-learning"), keys.get("space"))
    arenas = [_arena(each, keys, overrides, spaces, home) for each in _listed(keys["worlds"])]
    arenas = [_told_apart(arena, arenas) for arena in arenas]
    metric = Spec("metric", str, choices=tuple(METRICS)).check(keys.get("metric", "value"))
    for arena in arenas:
        if metric == "success" and not arena.world.defines_success:
            raise QtrailError(f"{arena.label} does not say what success is. Choose another metric.")
        reading = [space.label for space in spaces if space.base.reads_numbers]
        if (
            metric == "value"
            and reading
            and arena.world.model
            and not arena.world.reader.is_tabular
        ):
            raise QtrailError(
                f"No table can hold {reading[0]}'s policy on {arena.label}, so it has no exact "
                "value. Choose another metric."
            )
    search, trials = keys.get("search"), keys.get("trials")
    search, trials = equal_effort(
        spaces,
        None if search is None else Spec("search", str, choices=tuple(SEARCHES)).check(search),
        None if trials is None else check_count("trials", trials),
    )
    live = any(isinstance(arena.world, LiveWorld) for arena in arenas)
    seeds = plan.check_seeds(
        keys.get("seeds", _LIVE_SEEDS if live else _SEEDS), keys.get("seed", 0)
    )
    agents = ", ".join(space.label for space in spaces)
    worlds = arenas[0].label if len(arenas) == 1 else f"{len(arenas)} worlds"
    return Study(
        str(keys.get("name", f"{agents} on {worlds}")),
        arenas,
        spaces,
        metric,
        search,
        trials,
        seeds,
        check_count("final_seeds", keys.get("final_seeds", min(len(seeds), MOST_RUNS)), MOST_RUNS),
        WATTS.check(keys.get("watts", DEFAULT_WATTS)),
    )


def _listed(worlds: Any) -> list[Any]:
    """A list is several worlds, unless it is the rows of a map or the arrays of a table."""

    def is_world(each: Any) -> bool:
        if isinstance(each, str):
            return not _MAP_ROW.fullmatch(each)
        return isinstance(each, World | WorldSettings | Mapping | Path) or (
            callable(each) or hasattr(each, "action_space")
        )

    several = isinstance(worlds, list | tuple) and all(map(is_world, worlds))
    return list(worlds) if several else [worlds]


def _arena(
    entry: Any,
    shared: Mapping[str, Any],
    overrides: Mapping[str, Any],
    spaces: Sequence[Space],
    home: Path | None,
) -> Arena:
    if not isinstance(entry, Mapping) or not (home or "world" in entry):
        entry = {"world": entry}
    _check_keys("key of a world,", entry, _WORLD_KEYS)
    source, options = entry.get("world"), entry.get("options", {})
    if source is None or not isinstance(options, Mapping):
        raise QtrailError('Each world needs world = "name", and any options as a table.')
    if home and isinstance(source, str) and source not in WORLDS and (home / source).is_file():
        source = home / source
    world = as_world(source, **options)
    if "best" in entry and world.model is not None:
        raise QtrailError(f"{world.name}'s best score is solved exactly. Leave out best.")
    own = {**shared, **entry, **overrides}
    # Every agent gets what the one that needs most would by default.
    steps = own.get("steps", max((plan.default_steps(world, x.base) for x in spaces), default=1))
    changes = ", ".join(f"{name}={value_text(value)}" for name, value in options.items())
    return Arena(
        str(entry.get("label", f"{world.name} ({changes})" if changes else world.name)),
        world,
        plan.check_gamma(world, own.get("gamma")),
        check_count("steps", steps),
        check_count("evaluation_episodes", own.get("evaluation_episodes", _EVALUATION_EPISODES)),
        Spec("device", str, choices=DEVICES).check(own.get("device", CPU)),
        Spec("best", float).check(entry["best"]) if "best" in entry else None,
    )


def _told_apart(arena: Arena, arenas: Sequence[Arena]) -> Arena:
    """With what sets it apart from its namesakes in its label."""

    def terms(each: Arena) -> dict[str, str]:
        named = each.world.options | {"gamma": each.gamma, "steps": each.steps}
        return {name: f"{name}={value_text(value)}" for name, value in named.items()}

    others = [terms(each) for each in arenas if each.label == arena.label]
    own = [text for name, text in terms(arena).items() if any(x.get(name) != text for x in others)]
    return replace(arena, label=f"{arena.label} ({', '.join(own)})") if own else arena
