"""Keeping the best policy, since a learner that approximates can get worse late in training.

Now and then the agent freezes a copy of itself and follows it greedily for some episodes. These
are ordinary steps of training: they count against the budget, and it goes on learning from them.
The copy becomes the final policy if its mean discounted return reaches the bar. The bar is the
highest score so far less its standard error, so that among equals the latest wins.
"""

import math

import numpy as np

from qtrail.agents.approximate.base import CANDIDATE, KEPT, ONLINE, copy_into
from qtrail.core.arrays import Array, Record, run_record
from qtrail.core.compile import rule, subroutine

_FEWEST_EPISODES, _SURE_EPISODES = 8, 30
_SHARE_OF_LIFE = 40  # Exams lengthen with age, since later policies differ less.
_LONGEST = 4  # Times exam_steps, after which the episode in progress counts as it stands.
_STUDY_PER_EXAM = 2  # Steps between exams, for each step of the last one.
_HOPELESS_ERRORS = 3
# After this many failures in a row, the kept policy sits again: it was lucky, or the world changed.
_PATIENCE = 4

EXAM = run_record(
    length=np.int64,
    due=np.int64,  # The step from which the next one may begin.
    sitting=np.bool_,
    failures=np.int64,
    bar=np.float64,
    steps=np.int64,
    episodes=np.int64,
    total=np.float64,
    total_of_squares=np.float64,
    episode_return=np.float64,
    weight=np.float64,  # The discount of the next reward.
)


def schedule_exams(exams: Array, length: int) -> None:
    exams["length"], exams["due"], exams["bar"] = length, length // 2, -math.inf


@rule
def acting_copy(exam: Record) -> int:
    return CANDIDATE if exam["sitting"] else ONLINE


@subroutine
def mark_step(exam: Record, clock: Record, parameters: Array, reward: float) -> None:
    if exam["sitting"]:
        exam["episode_return"] += exam["weight"] * reward
        exam["weight"] *= clock["gamma"]
        exam["steps"] += 1
        if exam["steps"] >= _LONGEST * exam["length"]:
            _mark_episode(exam, clock, parameters)


@subroutine
def between_episodes(exam: Record, clock: Record, parameters: Array, entrant: int) -> None:
    if exam["sitting"]:
        _mark_episode(exam, clock, parameters)
    elif exam["length"] > 0 and clock["steps"] >= exam["due"] and clock["largest_reward"] > 0:
        copy_into(parameters[CANDIDATE], parameters[KEPT if _is_resit(exam) else entrant])
        exam["sitting"], exam["weight"] = True, 1.0
        exam["length"] = max(exam["length"], clock["steps"] // _SHARE_OF_LIFE)
        exam["steps"] = exam["episodes"] = 0
        exam["total"] = exam["total_of_squares"] = exam["episode_return"] = 0.0


@rule
def _is_resit(exam: Record) -> bool:
    return bool(exam["failures"] >= _PATIENCE)


@subroutine
def _mark_episode(exam: Record, clock: Record, parameters: Array) -> None:
    exam["episodes"] = count = exam["episodes"] + 1
    exam["total"] += exam["episode_return"]
    exam["total_of_squares"] += exam["episode_return"] * exam["episode_return"]
    exam["episode_return"], exam["weight"] = 0.0, 1.0
    score = exam["total"] / count
    error = math.sqrt(
        max(exam["total_of_squares"] / count - score * score, 0.0) / max(count - 1, 1)
    )
    hopeless = score + _HOPELESS_ERRORS * error < exam["bar"] and not _is_resit(exam)
    if count >= _FEWEST_EPISODES:
        is_over = exam["steps"] >= exam["length"] or (hopeless and count >= _SURE_EPISODES)
    else:
        is_over = exam["steps"] >= exam["length"] and hopeless
    if not (is_over or exam["steps"] >= _LONGEST * exam["length"]):
        return

    if _is_resit(exam) or score >= exam["bar"]:
        exam["bar"] = max(score - error, -math.inf if _is_resit(exam) else exam["bar"])
        exam["failures"], clock["has_kept"] = 0, True
        copy_into(parameters[KEPT], parameters[CANDIDATE])
    else:
        exam["failures"] += 1
    exam["sitting"] = False
    exam["due"] = clock["steps"] + _STUDY_PER_EXAM * exam["steps"]
