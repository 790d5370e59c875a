"""qtrail evaluate"""

from typing import Annotated

from typer import Option

from qtrail.cli import options as flag


def evaluate(
    world: flag.WorldName = "frozen-lake",
    agent: flag.PolicySource = "q-learning",
    settings: flag.Settings = None,
    options: flag.Options = None,
    gamma: flag.Gamma = None,
    steps: flag.Steps = None,
    episodes: Annotated[float, Option(metavar="N", help="How many episodes to try.")] = 1000,
    seed: flag.Seed = 0,
    max_steps: flag.MaxSteps = None,
    as_json: flag.Json = False,
) -> None:
    """Try a policy for many episodes, without learning."""
    from qtrail import api
    from qtrail.cli import common

    with common.working():
        made = common.make_world(world, options)
        policy = common.make_policy(made, agent, settings, gamma=gamma, steps=steps, seed=seed)
        result = api.evaluate(policy, episodes=episodes, seed=seed, max_steps=max_steps)
    common.report(result, as_json, made)
