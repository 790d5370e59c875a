"""One recorded episode, to watch or keep."""

from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from qtrail.core.world import World
from qtrail.training.rollout import Episode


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
