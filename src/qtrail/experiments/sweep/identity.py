"""Digests of all that a result depends on, so that a stale one is never reused."""

import hashlib
import inspect
import sys
import uuid
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np

from qtrail.core.agent import Agent
from qtrail.core.compile import fingerprint, names_in
from qtrail.core.world import World
from qtrail.experiments.sweep.study import Arena
from qtrail.experiments.sweep.users_code import users_code
from qtrail.files.writing import to_json
from qtrail.worlds.gym.live import LiveWorld, explained

_PACKAGE = Path(__file__).parents[2]
_DECISIVE = ("core", "solvers", "worlds", "agents", "training", "results", "experiments/sweep")
_PROBE_STEPS = 500
_DEEPEST = 4


def digest(*parts: Any) -> str:
    state = hashlib.sha256()
    for piece in _pieces(parts, _DEEPEST + 2):
        state.update(len(piece).to_bytes(8) + piece)
    return state.hexdigest()[:16]


@cache
def versions() -> dict[str, str]:
    """`code` covers the source of everything that trains or scores a run."""
    paths = sorted(path for part in _DECISIVE for path in (_PACKAGE / part).rglob("*.py"))
    return {
        "qtrail": sys.modules["qtrail"].__version__,
        "code": digest(*(path.read_text("utf-8") for path in paths)),
        **{library: version(library) for library in ("numpy", "numba", "gymnasium")},
    }


@lru_cache(2**12)
def settings_text(agent: Agent) -> str:
    return to_json(agent.changed())


def agent_digest(agent: Agent) -> str:
    """Of an algorithm, whatever its settings. A user's own is known by its code."""
    kind = type(agent)
    plain = kind.create({}) if not agent.has_users_code else agent
    defaults = [(spec.name, spec.default) for spec in kind.specs()]
    code = fingerprint(tuple(plain.rules)), _source(kind), getattr(kind, "shapes", None)
    return digest(kind.name, defaults, code, versions())


def arena_digest(arena: Arena) -> str:
    world = arena.world
    episodes = arena.evaluation_episodes if world.model is None else None
    return digest(
        _content(world), world.episode_cap, arena.gamma, arena.steps, episodes, arena.device
    )


def can_be_recognised(world: World) -> bool:
    """A user's own instance may be hardware, or in any state, and is not ours to probe."""
    return not (isinstance(world, LiveWorld) and world.borrowed)


def _content(world: World) -> str:
    if not can_be_recognised(world):
        return uuid.uuid4().hex
    if isinstance(world, LiveWorld):
        with explained(f"Trying out {world.name}"):
            with closing(world.make()) as env:
                other = _state(env)
            with closing(world.make()) as env:
                # What differs between two of a kind, such as a serial number, is no part of it.
                if len(state := _state(env)) == len(other):
                    state = [x if x == y else "" for x, y in zip(state, other, strict=True)]
                code = [digest(_source(type(each))) for each in _layers(env)]
                parts = [part for each in _layers(env) for part in (each, vars(each))]
                code.append(digest(users_code([world.make, parts])))
                return digest(world.name, world.options, code, state, *_probe(world, env))
    per_run = {name: table.allocate(1) for name, table in world.layout().items()}
    model = world.model and world.model.fingerprint
    return digest(world.signature, model, fingerprint(tuple(world.rules)), world.tables(per_run))


def _layers(env: Any) -> Iterator[Any]:
    yield env
    if env is not env.unwrapped:
        yield from _layers(env.env)


def _state(env: Any) -> list[str]:
    """A digest of each attribute of each wrapper, and of theirs in turn."""
    own = [value for each in _layers(env) for name, value in vars(each).items() if name != "env"]
    return [hashlib.sha256(piece).hexdigest() for piece in _pieces(own, _DEEPEST)]


def _probe(world: LiveWorld, env: Any) -> Iterator[Any]:
    """What seeded random play sees. If that cannot be repeated, nothing is ever reused."""
    dice, ended = np.random.default_rng(0), True
    for step in range(_PROBE_STEPS):
        if ended:
            observation, info = env.reset(seed=step)
            yield digest(observation)
        mask = info.get("action_mask") if world.masked else None
        allowed = np.arange(world.actions.size) if mask is None else np.flatnonzero(mask)
        *outcome, info = env.step(world.actions.value(dice.choice(allowed)))
        ended = outcome[2] or outcome[3]
        yield digest(outcome)


def _source(kind: type) -> list[Any]:
    """The code of a class and its bases, with the whole of their files where they have any."""
    found: list[Any] = []
    for base in kind.__mro__:
        if base.__module__.partition(".")[0] not in ("builtins", "typing", "abc", "qtrail"):
            # Not a script's file, which also holds the study and changes when that is extended.
            with suppress(OSError, TypeError):
                if base.__module__ != "__main__":
                    found.append(inspect.getsource(sys.modules[base.__module__]))
            members = vars(base).items()
            found += [digest(x, each) for x, each in members if callable(each) or x[:2] != "__"]
    return found


def _pieces(value: Any, depth: int) -> Iterator[bytes]:
    """A value's content, and never its address or the padding of its records."""
    yield type(value).__name__.encode()
    if isinstance(value, np.ndarray) and value.dtype.names:
        yield from _pieces([value[name] for name in value.dtype.names], depth)
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield f"{value.dtype}{value.shape}".encode()
        yield value.tobytes()
    elif isinstance(value, FunctionType):
        yield fingerprint(value).encode()
        if value.__module__ == "__main__" and depth > 0:  # No file vouches for what it uses.
            used = [value.__globals__.get(name) for name in names_in(value.__code__)]
            yield from _pieces([each for each in used if not inspect.ismodule(each)], depth)
    elif isinstance(value, str | bytes | int | float | np.generic | None):
        yield repr(value).encode()
    elif depth > 0:
        for part in _parts(value):
            yield from _pieces(part, depth - 1)


def _parts(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return [part for item in value.items() for part in item]
    if isinstance(value, set | frozenset):
        return sorted(map(digest, value))
    if isinstance(value, list | tuple | np.ndarray):
        return list(np.ravel(value) if isinstance(value, np.ndarray) else value)
    if isinstance(value, property | staticmethod | classmethod):
        return [value.fget if isinstance(value, property) else value.__func__]
    return [] if isinstance(value, type) else _parts(getattr(value, "__dict__", {}))
