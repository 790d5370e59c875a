"""R-max (Brafman and Tennenholtz, 2002). Unlike theirs, it goes on counting a known pair."""

from dataclasses import dataclass

from qtrail.agents.hopeful import HopefulPlanner, HopefulTables, hopeful_rules
from qtrail.agents.learned_model import believe_counts
from qtrail.core.arrays import Record
from qtrail.core.compile import rule
from qtrail.core.settings import setting


@rule
def believe(agent: HopefulTables, run: int, pair: Record, rng: Record) -> None:
    """A pair is worth the most there is until it is known, and then what has been counted."""
    if pair["tries"] < agent.mind[run]["known_after"]:
        pair["payoff"] = agent.mind[run]["hope"]
    else:
        believe_counts(agent.links[run], pair)


@rule
def is_news(mind: Record, tries: int) -> bool:
    """One more of many tries changes little, so it plans again only after a few."""
    return bool(tries == mind["known_after"] or tries % (1 + tries // 16) == 0)


@dataclass(frozen=True, kw_only=True)
class RMax(HopefulPlanner):
    """Heads for whatever it has not tried often enough, until it knows the world."""

    name = "r-max"
    rules = hopeful_rules(believe, is_news)

    known_after: int = setting(60, "Tries after which a state and action is known.", 1, 10**15)
