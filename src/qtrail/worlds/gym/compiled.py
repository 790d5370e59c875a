"""Gymnasium's toy-text environments, compiled from their transition tables."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv

from qtrail.core.arrays import Array
from qtrail.core.board import Board
from qtrail.core.model import Model
from qtrail.core.spaces import Space
from qtrail.worlds.table import TableWorld

_ACTIONS = {
    FrozenLakeEnv: ("left", "down", "right", "up"),
    CliffWalkingEnv: ("up", "right", "down", "left"),
    TaxiEnv: ("south", "north", "east", "west", "pick up", "drop off"),
}
_HARMLESS_WRAPPERS = (
    wrappers.TimeLimit,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
)


def _layers(env: gym.Env[Any, Any]) -> Iterator[Any]:
    yield env
    while isinstance(env, gym.Wrapper):
        env = env.env
        yield env


def step_limit(env: gym.Env[Any, Any]) -> int | None:
    """The smallest of the env's time limits. Its `spec` can be wrong when they are nested."""
    limits = (
        each._max_episode_steps for each in _layers(env) if isinstance(each, wrappers.TimeLimit)
    )
    return min(limits, default=None)


def distrust(env: gym.Env[Any, Any]) -> str | None:
    """Why the env's table may differ from what `step` does, or None if it cannot."""
    *around, core = _layers(env)
    if type(core) not in _ACTIONS:
        return f"{type(core).__name__} is not a class whose table is known to match its steps"
    for wrapper in around:
        if type(wrapper) not in _HARMLESS_WRAPPERS:
            return f"the wrapper {type(wrapper).__name__} may change what a step does"
    if any({"step", "reset"} & vars(layer).keys() for layer in _layers(env)):
        return "its step or reset has been replaced"
    if getattr(core, "fickle_passenger", False):
        return "a fickle passenger is not in its table"
    return None


def compile_env(env: gym.Env[Any, Any], name: str, options: dict[str, Any]) -> TableWorld:
    """The world in a trusted env's table, with the env's own numbering."""
    core: Any = env.unwrapped
    rows = [
        (state, action, *outcome)
        for state, by_action in core.P.items()
        for action, outcomes in by_action.items()
        for outcome in outcomes
    ]
    state, action, probability, next_state, reward, ended = map(np.array, zip(*rows, strict=True))
    success = ended
    if isinstance(core, FrozenLakeEnv):
        goal = np.ravel(core.desc) == b"G"
        success = goal[next_state] & ~goal[state]
    names = _ACTIONS[type(core)]
    return TableWorld(
        name=name,
        options=options,
        states=Space(len(core.P)),
        actions=Space(len(names), names),
        model=Model.from_outcomes(
            len(core.P),
            len(names),
            state=state,
            action=action,
            next_state=next_state,
            probability=probability,
            reward=reward,
            terminated=ended,
            success=success,
            start=core.initial_state_distrib,
        ),
        step_limit=step_limit(env),
        board=_board(core),
        description="A Gymnasium environment, compiled from its transition table.",
    )


def _board(core: Any) -> Board:
    if isinstance(core, TaxiEnv):
        return _taxi_board(core)
    if isinstance(core, FrozenLakeEnv):
        tiles, glyphs = np.array(core.desc, "U1"), "←↓→↑"
    else:
        tiles, glyphs = np.where(core._cliff, "C", "F"), "↑→↓←"
        tiles[-1, 0], tiles[-1, -1] = "S", "G"
    return Board(np.arange(tiles.size).reshape(1, *tiles.shape), lambda layer: tiles, glyphs)


def _taxi_board(taxi: TaxiEnv) -> Board:
    stands = list(taxi.locs)
    places = ("at R", "at G", "at Y", "at B", "aboard")

    def tiles(layer: int) -> Array:
        passenger, destination = divmod(layer, len(stands))
        letters = np.full((5, 5), "F")
        if passenger < len(stands):
            letters[stands[passenger]] = "@"
        letters[stands[destination]] = "D"
        return letters

    def layer_name(layer: int) -> str:
        passenger, destination = divmod(layer, len(stands))
        return f"passenger {places[passenger]}, going to {'RGYB'[destination]}"

    fences = tuple(
        (int(row), int(col)) for row, col in np.argwhere(taxi.desc[1:-1, 2:-1:2] == b"|")
    )
    states = np.arange(500).reshape(5, 5, 20).transpose(2, 0, 1)
    return Board(states, tiles, "↓↑→←PD", layer_name, fences)
