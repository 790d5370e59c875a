"""Dyna-Q+ (Sutton, 1990; Sutton and Barto, section 8.3)."""

from dataclasses import dataclass

from qtrail.agents.best_guess import best_guess
from qtrail.agents.dithering import DitheringTables
from qtrail.agents.dyna_q import DynaQ
from qtrail.agents.learned_model import MOST_HOPEFUL_GAMMA
from qtrail.core.agent import Task
from qtrail.core.arrays import Floats
from qtrail.core.settings import setting


@dataclass(frozen=True, kw_only=True)
class DynaQPlus(DynaQ):
    """Dyna-Q with a bonus for what it has not tried lately, so it notices change."""

    name = "dyna-q-plus"

    kappa: float = setting(
        0.001, "The bonus is this times the root of the steps since a try.", 0, 1e100, open_low=True
    )

    def start(self, tables: DitheringTables, task: Task) -> None:
        super().start(tables, task)
        tables.mind["gamma"] = min(task.gamma, MOST_HOPEFUL_GAMMA)

    def q_values(self, tables: DitheringTables, task: Task) -> Floats:
        return best_guess(tables, task)
