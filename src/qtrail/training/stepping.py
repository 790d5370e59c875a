"""The loop's two halves as kernels, for a caller that steps the world itself."""

from collections.abc import Callable
from functools import cache

from qtrail.core.agent import AgentRules
from qtrail.core.arrays import Array, Bools, Tables
from qtrail.core.compile import kernel
from qtrail.core.world import Outcome
from qtrail.training.loop import build_halves


@cache
def build_steps(agent_rules: AgentRules) -> tuple[Callable[..., int], Callable[..., None]]:
    """`choose` and `absorb`, for a batch of one run."""
    act = agent_rules.act
    open_episode, take_in = build_halves(agent_rules)

    @kernel
    def choose(agent: Tables, ledger: Array, state: int, legal: Bools) -> int:
        run = ledger[0]
        open_episode(agent, run, 0)
        run["state"] = state
        return act(agent, 0, run["state"], legal, run["agent_rng"])  # type: ignore[arg-type]

    @kernel
    def absorb(
        agent: Tables, ledger: Array, curves: Array, action: int, outcome: Outcome, legal: Bools
    ) -> None:
        take_in(agent, ledger[0], curves, 0, ledger[0]["state"], action, outcome, legal)

    return choose, absorb
