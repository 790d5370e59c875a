"""A policy as one web page: episodes are recorded here, and views/player.py writes them."""

from pathlib import Path

from qtrail.core.errors import QtrailError
from qtrail.files.writing import check_writable
from qtrail.results.evaluation import Trial
from qtrail.results.fields import Layout
from qtrail.results.playback import staged
from qtrail.results.policy import Policy
from qtrail.views.player import Take, write_page
from qtrail.worlds.gem_field import FieldWorld
from qtrail.worlds.outside import OutsideWorld

EPISODES = 20
_MOST_STEPS = 500
_MOST_CELLS = 64 * 64
_MOST_VALUES = 200_000


def write_player(policy: Policy, path: Path) -> None:
    """Write a self-contained page that plays the policy's episodes from seeds 0 to 19."""
    check_writable(path)
    world = policy.judged_in
    if isinstance(world, OutsideWorld):
        raise QtrailError(
            f"A page plays recorded episodes, and this policy does not hold the code that steps "
            f"{world.name}. Watch it with qtrail play and its world, which can also save a GIF."
        )
    cells = world.size**2 if isinstance(world, FieldWorld) else 0
    cells = world.board.states[0].size if world.board else cells
    if cells > _MOST_CELLS or world.states.size * world.actions.size > _MOST_VALUES:
        raise QtrailError(
            f"A page draws up to {_MOST_CELLS:,} cells and {_MOST_VALUES:,} Q values, and "
            f"{world.name} has more. Export it as .csv or .json."
        )
    trial = Trial(policy, None)
    episodes = [trial.episode(seed, _MOST_STEPS) for seed in range(EPISODES)]
    takes = []
    for episode in episodes:
        if isinstance(world, FieldWorld) and episode.scene:
            layout = Layout(world, episode.scene)
            on_its_map = staged(world, episode, episode.scene).episode
            takes.append(Take(layout.world, layout.q(policy), [on_its_map]))
    write_page(takes or [Take(world, policy.q, episodes)], path)
