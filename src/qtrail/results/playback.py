"""One recorded episode, to watch or keep."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Any

from qtrail.core.board import Scene
from qtrail.core.spaces import Coordinates
from qtrail.core.world import World
from qtrail.training.rollout import Episode
from qtrail.worlds.outside import OutsideWorld


@dataclass(frozen=True)
class Playback:
    world: World
    episode: Episode
    replay: Callable[[World], Episode] | None = None  # The same episode, in a copy of the world.

    def summary(self) -> dict[str, Any]:
        states, actions = self.world.states, self.world.actions
        return {
            "world": self.world.name,
            "return": self.episode.total_return,
            "succeeded": self.episode.succeeded,
            "timed_out": self.episode.timed_out,
            "steps": [
                {
                    "state": states.value(step.state),
                    "action": actions.name(step.action),
                    "reward": step.reward,
                    "next_state": states.value(step.next_state),
                }
                for step in self.episode.steps
            ],
        }

    def show(self, fps: float = 4) -> None:
        """Animate it in the terminal."""
        from qtrail.views.animation import animate

        animate(self.world, self.episode, fps)

    def save(self, path: str | PathLike[str], fps: float = 4) -> None:
        """Write it as a GIF."""
        from qtrail.views.gif import write_gif

        write_gif(self.world, self.episode, Path(path), fps, self.replay)

    def _repr_html_(self) -> str:
        from qtrail.views.gif import gif_html

        return gif_html(self.world, self.episode, self.replay)

    def __repr__(self) -> str:
        steps, total = len(self.episode.steps), self.episode.total_return
        return f"<Playback of {self.world.name}: {steps:,} steps, return {total:g}>"


def staged(world: World, episode: Episode, scene: Scene) -> Playback:
    """An episode on its own map, with the cells as its states."""
    rows, columns = scene.board.states.shape[1:]
    stage = OutsideWorld(
        name=world.name,
        states=Coordinates(row=rows, column=columns),
        actions=world.actions,
        board=scene.board,
        description=world.description,
    )
    moves = zip(episode.steps, pairwise(scene.route.tolist()), strict=False)
    steps = [step._replace(state=here, next_state=there) for step, (here, there) in moves]
    return Playback(stage, episode._replace(steps=steps, scene=None))
