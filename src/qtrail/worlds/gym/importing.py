"""From a Gymnasium id, environment or factory to a world."""

import warnings
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import find_highest_version, get_env_id, parse_env_id

from qtrail.core.errors import QtrailError, unknown_name
from qtrail.core.world import World
from qtrail.worlds.catalog import WORLDS
from qtrail.worlds.gym.compiled import compile_env, distrust


def from_gymnasium(source: Any, options: dict[str, Any]) -> World:
    env = _make(source, options)
    name = env.spec.id if env.spec else type(env.unwrapped).__name__
    if reason := distrust(env):
        raise QtrailError(f"{name} cannot be compiled: {reason}.")
    return compile_env(env, name, options)


def _make(source: Any, options: dict[str, Any]) -> gym.Env[Any, Any]:
    if isinstance(source, gym.Env):
        if options:
            raise QtrailError("An environment that is already made takes no options.")
        return source
    if isinstance(source, str):
        return _make_by_id(source, options)
    env = source(**options) if callable(source) else None
    if not isinstance(env, gym.Env):
        raise QtrailError(
            f"{source!r} is no world. Give a name, a Gymnasium id, an environment, or a function "
            "that makes one."
        )
    return env


def _make_by_id(name: str, options: dict[str, Any]) -> gym.Env[Any, Any]:
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return gym.make(name, **options)
    except gym.error.DeprecatedEnv:
        namespace, family, _ = parse_env_id(name)
        current = get_env_id(namespace, family, find_highest_version(namespace, family))
        raise QtrailError(f"Gymnasium has retired {name}. Use {current}.") from None
    except (gym.error.Error, ImportError, TypeError, ValueError, KeyError) as error:
        if name not in gym.registry and ":" not in name:
            raise unknown_name("world", name, [*WORLDS, *gym.registry]) from None
        raise QtrailError(f"Gymnasium could not make {name}: {error}") from error
