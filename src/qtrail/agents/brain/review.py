"""Now and then the Brain takes stock of all it knows: ever more rarely, so the cost stays flat."""

import math

from qtrail.agents.brain.beliefs import FAINT, believe
from qtrail.agents.brain.effects import fit_effects
from qtrail.agents.brain.memory import STAY, BrainTables, evidence
from qtrail.agents.brain.planning import back_up
from qtrail.core.compile import rule, subroutine, whole

_LOSS_TOLERANCE = 0.1  # The share of episodes lost to curiosity at which hope is halved.


@subroutine
def review(brain: BrainTables) -> None:
    """Fit the effects and set hope. Beliefs follow in `refresh`, once there is room for them."""
    mind = brain.mind[0]
    _take_stock(brain)
    if mind["generalise"]:
        fit_effects(brain)
    mind["leisure"] = math.log(1 + mind["steps"] / (mind["n_known"] * len(brain.laws)))
    mind["hope"] = _hope(brain)
    mind["last_review"], mind["beliefs_stale"] = mind["steps"], True
    pause = min(max(mind["steps"] // 8, mind["n_known"] // 2), 4 * mind["n_known"])
    mind["next_review"] = mind["steps"] + pause


@rule
def review_soon(brain: BrainTables) -> None:
    mind = brain.mind[0]
    mind["next_review"] = min(mind["next_review"], mind["last_review"] + mind["n_known"] // 16)


@subroutine
def refresh(brain: BrainTables) -> None:
    for state in brain.known[: brain.mind[0]["n_known"]]:
        believe(brain, whole(state))
        back_up(brain, whole(state))
    brain.mind[0]["beliefs_stale"] = False


@rule
def links_needed(brain: BrainTables) -> int:
    """The most links that the pool can hold after the next step."""
    mind = brain.mind[0]
    per_state = len(brain.laws) * (mind["n_effects"] + 1)
    needed: int = mind["links_used"] + 3 * per_state + 2
    if mind["beliefs_stale"]:
        for law in brain.laws:
            for slot in range(mind["n_effects"] + 1):
                needed += mind["n_known"] * (
                    slot == mind["n_effects"] or law["chance"][slot] > FAINT
                )
    return needed


@rule
def _hope(brain: BrainTables) -> float:
    """What the unknown may be worth: more than the best prize, unless curiosity has been costly."""
    mind = brain.mind[0]
    if mind["best_prize"] <= 0:
        # Nothing has paid yet, so assume something worth crossing all that is known.
        walk = mind["step_cost"] * min(mind["n_known"] + 2.0, 1 / (1 - mind["gamma"]))
        return 2 * walk if walk > 0 else 1.0
    loss_rate = mind["lost_episodes"] / (mind["episodes"] + 1)
    prize = 2 * mind["best_prize"] / (1 + loss_rate / _LOSS_TOLERANCE)
    return prize + mind["step_cost"] * (1 + mind["leisure"]) ** 2  # type: ignore[no-any-return]


@rule
def _take_stock(brain: BrainTables) -> None:
    """Averages over the connections, each pair counting once however often it was tried."""
    mind = brain.mind[0]
    for law in brain.laws:
        law["stays"] = law["moves"] = law["idleness"] = 0.0
        law["stay_reward"] = law["stay_ending"] = law["move_reward"] = 0.0
    mind["retried"] = mind["varied"] = mind["best_prize"] = 0.0
    squares = repeats = cost = moves = 0.0
    for state in brain.known[: mind["n_known"]]:
        for action in range(len(brain.laws)):
            pair, law = brain.pairs[state, action], brain.laws[action]
            outcomes, index = 0, pair["first_out"]
            while index:
                link = brain.links[index]
                index = link["next_out"]
                if evidence(link) == 0:
                    continue
                share, ending = link["count"] / pair["tries"], link["ending"]
                outcomes += 1 + (0 < ending < 1)
                prize = link["reward"] / (1 - mind["gamma"] * (1 - ending))
                mind["best_prize"] = max(mind["best_prize"], prize)
                if link["slot"] == STAY:
                    law["stays"] += share
                    law["stay_reward"] += share * link["reward"]
                    law["stay_ending"] += share * ending
                    law["idleness"] += share == 1
                elif ending < 1:
                    law["moves"] += share
                    law["move_reward"] += share * link["reward"]
                    cost, moves = cost - share * min(link["reward"], 0.0), moves + share
            mind["retried"] += pair["tries"] > 1
            mind["varied"] += outcomes > 1
            squares += pair["reward_squares"] / max(pair["tries"] - 1, 1.0)
            repeats += pair["tries"] > 1
    for law in brain.laws:
        law["idleness"] /= law["stays"] + law["moves"] + 1
        law["stay_reward"] /= max(law["stays"], 1e-9)
        law["stay_ending"] /= max(law["stays"], 1e-9)
        law["move_reward"] /= max(law["moves"], 1e-9)
    mind["reward_noise"] = squares / max(repeats, 1.0)
    mind["step_cost"] = cost / max(moves, 1e-9)
