"""Showing an agent each observation as numbers. It wraps a world's rules, so tables pay nothing."""

from functools import cache
from typing import NamedTuple

from qtrail.core.arrays import Array, Bools, Record, Tables
from qtrail.core.compile import each, rule
from qtrail.core.errors import QtrailError
from qtrail.core.world import Observe, Outcome, World, WorldRules


class Sensed(NamedTuple):
    world: Tables
    legal: Bools
    rows: Array  # Each state's inputs, if the world has no rule for them.
    inputs: Array  # The agent's own array, one row a run.


def sensed(world: World) -> WorldRules:
    if world.observe is None and not world.reader.is_tabular:
        raise QtrailError(
            f"{world.name} has too many states, {world.states.size:,}, to list as a network's "
            "inputs. Use an agent with a table, such as q-learning."
        )
    return _sensed(world.rules, world.observe)


@cache
def _sensed(rules: WorldRules, observe: Observe | None) -> WorldRules:
    world_reset, world_step = rules.reset, rules.step

    @rule
    def look_up(senses: Sensed, run: int, state: int) -> None:
        inputs, row = senses.inputs[run], senses.rows[state]
        for i in each(len(inputs)):
            inputs[i] = row[i]

    @rule
    def ask(senses: Sensed, run: int, state: int) -> None:
        observe(senses.world, run, senses.inputs[run])  # type: ignore[misc]

    sense = look_up if observe is None else ask

    @rule
    def reset(senses: Sensed, run: int, rng: Record) -> int:
        state = world_reset(senses.world, run, rng)
        sense(senses, run, state)
        return state

    @rule
    def step(senses: Sensed, run: int, state: int, action: int, rng: Record) -> Outcome:
        outcome = world_step(senses.world, run, state, action, rng)
        sense(senses, run, outcome[0])
        return outcome

    return rules._replace(reset=reset, step=step)
