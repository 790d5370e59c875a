"""Small environments, and the command line in this process."""

import json
import sys

import gymnasium as gym
import pytest
from gymnasium import spaces

from qtrail.cli.main import main


class Scripted(gym.Env):
    """Shows its observations in turn and pays 1 a step. The last one ends the episode."""

    def __init__(self, space, observations, actions=None):
        self.observation_space, self.observations = space, observations
        self.action_space = actions or spaces.Discrete(2)
        self.seeds, self.actions = [], []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seeds.append(seed)
        self.at = 0
        return self.observations[0], {}

    def step(self, action):
        self.actions.append(action)
        self.at += 1
        return self.observations[self.at], 1.0, self.at == len(self.observations) - 1, False, {}


class Sabotaged(gym.Wrapper):
    """Passes the outcome of one step through `damage`."""

    def __init__(self, env, at, damage):
        super().__init__(env)
        self.left, self.damage = at, damage

    def step(self, action):
        self.left -= 1
        outcome = self.env.step(action)
        return self.damage(outcome) if self.left == 0 else outcome


def explode(outcome):
    raise RuntimeError("the motor stalled")


def command(*arguments):
    """The exit code of a qtrail command."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["qtrail", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
    return stopped.value.code


def command_json(capsys, *arguments):
    capsys.readouterr()
    code = command(*arguments, "--json")
    printed = capsys.readouterr()
    assert code == 0, printed.err
    return json.loads(printed.out)
