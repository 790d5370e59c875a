"""Logs of a public model of intensive care, and the exact value of any policy in it."""

from typing import Any

import numpy as np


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
