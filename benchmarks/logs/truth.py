"""The true value of advice, in the simulator that its log came from."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd

import qtrail as qt
from benchmarks.logs.simulator import Rule, Simulator, State

_STEPS = 80_000  # That value one policy.


def fit(simulator: Simulator, log: dict[str, Any], **options: Any) -> Any:
    columns = {"state": simulator.variables}
    return qt.fit(
        pd.DataFrame(log), gamma=simulator.gamma, columns=columns, progress=False, **options
    )


def as_rule(simulator: Simulator, advice: Any, fallback: Rule) -> Rule:
    """Where the advice has none, today's rule goes on."""
    names = [str(advice.world.actions.value(at)) for at in range(advice.world.actions.size)]
    places = np.eye(len(simulator.actions))[[simulator.actions.index(name) for name in names]]

    def rule(state: State) -> Any:
        chances = advice.chances_at(state) @ places
        unknown = np.flatnonzero(~chances.any(axis=1))
        chances[unknown, fallback(state)[unknown]] = 1
        return chances

    return rule


def true_value(simulator: Simulator, rule: Rule, like: Rule, randomness: float = 0) -> float:
    """A long run values the rule `like`, and a short one, on the same luck, the difference."""
    short = simulator.returns(rule, 0, _episodes(simulator)).mean()
    return float(short) + _correction(simulator, like, randomness)


@cache
def _episodes(simulator: Simulator) -> int:
    steps = len(simulator.log(simulator.good, 0, 100, 0)["time"]) / 100
    return int(_STEPS / steps) // (1 if simulator.gamma == 1 else 2)


@cache
def _correction(simulator: Simulator, rule: Rule, randomness: float) -> float:
    short = simulator.returns(rule, randomness, _episodes(simulator)).mean()
    return simulator.logged_value(rule, randomness) - float(short)


class Sepsis:
    """ICU-Sepsis (Choudhary, Gupta and Thomas, 2024), from the package icu-sepsis."""

    STATES, ACTIONS, SURVIVAL = 713, 25, 714

    def __init__(self) -> None:
        from importlib.metadata import distribution

        with np.load(
            distribution("icu-sepsis").locate_file("icu_sepsis/envs/assets/dynamics.npz")
        ) as arrays:
            self.moves, self.start = arrays["tx_mat"][: self.STATES], arrays["d_0"]
            self.clinicians = arrays["expert_policy"][: self.STATES]

    def log(self, stays: int, seed: int) -> dict[str, Any]:
        rng, width = np.random.default_rng(seed), self.moves.shape[2]
        # Each pair's cumulative chances, shifted by its number, so that one search draws for all.
        ladder = self.moves.cumsum(axis=2).clip(0, 1).reshape(-1, width)
        ladder = (ladder + np.arange(len(ladder))[:, None]).ravel()
        state, stay, steps = rng.choice(width, stays, p=self.start), np.arange(stays), []
        while len(state):
            below = self.clinicians.cumsum(axis=1)[state] < rng.random((len(state), 1))
            action = below.sum(axis=1).clip(max=self.ACTIONS - 1)
            pair = state * self.ACTIONS + action
            after = np.searchsorted(ladder, pair + rng.random(len(pair))) - pair * width
            ended, time = after >= self.STATES, np.full(len(state), len(steps))
            steps.append((stay, time, state, action, 1.0 * (after == self.SURVIVAL), ended))
            state, stay = after[~ended], stay[~ended]
        names = ("episode", "time", "state", "action", "reward", "terminated")
        return dict(zip(names, map(np.concatenate, zip(*steps, strict=True)), strict=True))

    def value(self, chances: Any) -> float:
        """The exact chance of survival. A state whose row is all 0 is left to the clinicians."""
        chances = np.where(chances.any(axis=1, keepdims=True), chances, self.clinicians)
        moves = np.einsum("sa,sat->st", chances, self.moves)
        system = np.eye(self.STATES) - moves[:, : self.STATES]
        return float(self.start[: self.STATES] @ np.linalg.solve(system, moves[:, self.SURVIVAL]))

    def value_of(self, actions: Any) -> float:
        """Of an action for each state, or None."""
        return self.value(np.asarray(actions)[:, None] == np.arange(self.ACTIONS))
