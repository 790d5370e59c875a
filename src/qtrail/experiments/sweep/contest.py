"""One agent on one world: the settings that it tried, and its winner on fresh seeds."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from qtrail.core.agent import Agent
from qtrail.core.arrays import Array, Floats
from qtrail.experiments.sweep.scoring import METRICS, Anchors
from qtrail.experiments.sweep.space import Space
from qtrail.experiments.sweep.study import Arena
from qtrail.stats.intervals import estimate

SPREAD = (0.05, 0.95)


class Trial(NamedTuple):
    """One setting, with a row a seed."""

    agent: Agent
    rows: Array

    @property
    def failures(self) -> int:
        return int(self.rows["diverged"].sum())


@dataclass(eq=False)
class Contest:
    arena: Arena
    space: Space
    metric: str
    trials: list[Trial] = field(default_factory=list)
    final: Trial | None = None

    def take(self, trials: list[Trial], final: bool) -> None:
        if not final:
            self.trials += trials
        elif trials:
            self.final = trials[0]

    def standing(self, trial: Trial) -> tuple[int, float, float]:
        """Higher is better. One that diverged loses, and a tie goes to the quicker learner."""
        score = -np.inf if trial.failures else float(trial.rows[METRICS[self.metric]].mean())
        return -trial.failures, float(f"{score:.12g}"), float(trial.rows["mean_return"].mean())

    @property
    def leader(self) -> Agent:
        """The best setting on the tuning seeds."""
        return max(self.trials, key=self.standing).agent if self.trials else next(self.space.grid())

    def scores(self, trial: Trial, anchors: Anchors) -> Floats:
        """A run that diverged has no policy, so it scores as random play does."""
        return np.where(trial.rows["diverged"], anchors.random, trial.rows[METRICS[self.metric]])

    def describe(self, trial: Trial, anchors: Anchors) -> dict[str, Any]:
        """The interval is of the mean. The deviation and the spread are of single runs."""
        scores = self.scores(trial, anchors)
        exact = self.metric == "value" and self.arena.world.model is not None
        lowest, highest = (0, 1) if self.metric == "success" else (-np.inf, np.inf)
        mean, low, high = estimate(scores, lowest, (anchors.best or highest) if exact else highest)
        return {
            "world": self.arena.label,
            "agent": self.space.label,
            "settings": self.space.settings_of(trial.agent),
            "seeds": len(scores),
            "score": mean,
            "score_interval": None
            if low is None or high is None
            else [min(low, mean), max(high, mean)],
            "deviation": float(scores.std(ddof=1)) if len(scores) > 1 else None,
            "spread": np.quantile(scores, SPREAD).tolist(),
            "diverged": trial.failures,
        }

    def describe_winner(self, final: Trial, anchors: Anchors) -> dict[str, Any]:
        tuned = [trial for trial in self.trials if trial.agent == final.agent]
        return self.describe(final, anchors) | {
            "tuning_score": float(self.scores(tuned[0], anchors).mean()) if tuned else None,
            "settings_tried": len(self.trials),
            "tuning_steps": sum(len(trial.rows) for trial in self.trials) * self.arena.steps,
            "edges": self.space.edges(final.agent) if tuned else {},
            "training_seconds": float(final.rows["training_seconds"].mean()),
        }
