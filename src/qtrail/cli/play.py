"""qtrail play"""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from qtrail.cli import options as flag


def play(
    source: flag.ModelOrWorld = "frozen-lake",
    world: flag.ModelWorld = None,
    agent: flag.PolicySource = None,
    settings: flag.Settings = None,
    options: flag.Options = None,
    gamma: flag.Gamma = None,
    steps: flag.Steps = None,
    episodes: flag.Episodes = None,
    seed: flag.Seed = 0,
    max_steps: flag.MaxSteps = None,
    fps: Annotated[float, Option(metavar="N", help="Steps shown a second.")] = 4,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write a GIF instead.")] = None,
    as_json: flag.Json = False,
) -> None:
    """Watch one episode, or write it as a GIF."""
    from qtrail import api
    from qtrail.cli import common

    with common.working():
        if out is not None:
            from qtrail.views.gif import check_gif_path

            check_gif_path(out)
        policy, made = common.policy_and_world(
            source,
            world,
            options,
            agent,
            settings,
            gamma=gamma,
            steps=steps,
            episodes=episodes,
            seed=seed,
        )
        playback = api.play(policy, made, seed=seed, max_steps=max_steps)
    if out is not None:
        playback.save(out, fps)
        print(f"Wrote {out}", file=sys.stderr)
    if as_json:
        common.report(playback, as_json)
    elif out is None:
        playback.show(fps)
