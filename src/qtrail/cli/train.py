"""qtrail train"""

from qtrail.cli import options as flag


def train(
    world: flag.WorldName = "frozen-lake",
    agent: flag.AgentName = "q-learning",
    settings: flag.Settings = None,
    options: flag.Options = None,
    gamma: flag.Gamma = None,
    steps: flag.Steps = None,
    episodes: flag.Episodes = None,
    seeds: flag.Seeds = 1,
    seed: flag.Seed = 0,
    threads: flag.Threads = None,
    plot: flag.Plot = None,
    as_json: flag.Json = False,
) -> None:
    """Train an agent, and see how far it is from the optimum."""
    from qtrail import api
    from qtrail.cli import common

    with common.working(plot):
        runs = api.train(
            common.make_world(world, options),
            common.make_agent(agent, settings),
            gamma=gamma,
            steps=steps,
            episodes=episodes,
            seeds=seeds,
            seed=seed,
            threads=threads,
        )
    common.report(runs, as_json, runs.world, lambda: {"values": runs.value, **runs[0].table()})
    common.draw(runs.plot, plot)
    common.exit_if(runs.interrupted)
