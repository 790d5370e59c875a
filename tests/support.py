"""Helpers that several test files use."""

import json
import os
import subprocess
import sys

import numpy as np

from qtrail.core.model import Model
from qtrail.core.spaces import Space
from qtrail.worlds.table import TableWorld


def table_world(rows, start=0, **details):
    """A world from (state, action, next_state, probability, reward, terminated) rows."""
    state, action, next_state, probability, reward, ended = map(np.array, zip(*rows, strict=True))
    n_states, n_actions = int(max(state.max(), next_state.max())) + 1, int(action.max()) + 1
    model = Model.from_outcomes(
        n_states,
        n_actions,
        state=state,
        action=action,
        next_state=next_state,
        probability=probability,
        reward=reward,
        terminated=ended,
        start=start,
    )
    return TableWorld(
        name="test", states=Space(n_states), actions=Space(n_actions), model=model, **details
    )


def random_world(seed, states=6, actions=3, outcomes=3, ending=0.1, masked=False, **details):
    """A world with uneven chances, mixed rewards and, if asked, illegal actions."""
    rng = np.random.default_rng(seed)
    rows = [
        (state, action, rng.integers(states), chance, rng.normal(), rng.random() < ending)
        for state in range(states)
        for action in range(actions)
        if not masked or action == actions - 1 or rng.random() < 0.6
        for chance in rng.dirichlet(np.ones(rng.integers(1, outcomes + 1)))
    ]
    return table_world(rows, **details)


def run_python(*arguments, env=None, **details):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        env=os.environ | (env or {}),
        timeout=300,
        **details,
    )


def run_cli(*arguments, **details):
    return run_python("-m", "qtrail", *arguments, **details)


def cli_json(*arguments, **details):
    """The one strict JSON document that a command prints."""
    done = run_cli(*arguments, "--json", **details)
    assert done.returncode == 0, done.stderr

    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(done.stdout, parse_constant=refuse)
