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
_OVERRUN = 4  # Times its length, which an exam may take to see enough episodes, or to end one.
_STUDY_PER_EXAM = 2  # Steps between exams, for each step of the last one.
_HOPELESS_ERRORS = 3
_ROUNDING = 1e-9
# After this many failures in a row, the kept policy sits again: it was lucky, or the world changed.
_PATIENCE = 4

EXAM = run_record(
    usual_length=np.int64,
    length=np.int64,
    due=np.int64,  # The step from which the next one may begin.
    sitting=np.bool_,
    failures=np.int64,
    bar=np.float64,
    steps=np.int64,
    episodes=np.int64,
    total=np.float64,
    total_of_squares=np.float64,
    episode_steps=np.int64,
    episode_return=np.float64,
    weight=np.float64,  # The discount of the next reward.
)


def schedule_exams(exams: Array, length: int) -> None:
    exams["usual_length"], exams["due"], exams["bar"] = length, length, -math.inf


@rule
def acting_copy(exam: Record) -> int:
    return CANDIDATE if exam["sitting"] else ONLINE


@subroutine
def mark_step(exam: Record, clock: Record, parameters: Array, reward: float) -> None:
    if exam["sitting"]:
        exam["episode_return"] += exam["weight"] * reward
        exam["weight"] *= clock["gamma"]
        exam["episode_steps"] += 1
        if exam["episode_steps"] >= _OVERRUN * exam["length"]:  # It may never end by itself.
            _mark_episode(exam, clock, parameters)


@subroutine
def between_episodes(exam: Record, clock: Record, parameters: Array, entrant: int) -> None:
    age, usual = clock["steps"], exam["usual_length"]
    if exam["sitting"]:
        _mark_episode(exam, clock, parameters)
    elif usual > 0 and age >= exam["due"] and clock["largest_reward"] > 0:
        copy_into(parameters[CANDIDATE], parameters[KEPT if _is_resit(exam) else entrant])
        # A young agent changes too fast to wait for, and an old one too little to judge briefly.
        exam["length"] = max(min(usual, age // 8), age // 40, 1)
        exam["sitting"], exam["weight"] = True, 1.0
        exam["steps"] = exam["episodes"] = 0
        exam["total"] = exam["total_of_squares"] = 0.0


@rule
def _is_resit(exam: Record) -> bool:
    return bool(exam["failures"] >= _PATIENCE)


@rule
def _passes(exam: Record, score: float) -> bool:
    return bool(score + _ROUNDING * abs(score) >= exam["bar"])


@subroutine
def _mark_episode(exam: Record, clock: Record, parameters: Array) -> None:
    exam["episodes"] = count = exam["episodes"] + 1
    exam["steps"] += exam["episode_steps"]
    exam["total"] += exam["episode_return"]
    exam["total_of_squares"] += exam["episode_return"] * exam["episode_return"]
    exam["episode_steps"], exam["episode_return"], exam["weight"] = 0, 0.0, 1.0
    score = exam["total"] / count
    variance = max(exam["total_of_squares"] / count - score * score, 0.0)
    error = math.sqrt(variance / max(count - 1, 1))
    hopeless = not (_passes(exam, score + _HOPELESS_ERRORS * error) or _is_resit(exam))
    if exam["steps"] < exam["length"]:
        is_over = hopeless and count >= _SURE_EPISODES
    else:
        is_over = hopeless or count >= _FEWEST_EPISODES
    if is_over or exam["steps"] >= _OVERRUN * exam["length"]:
        _grade(exam, clock, parameters, score, error)


@rule
def _grade(exam: Record, clock: Record, parameters: Array, score: float, error: float) -> None:
    exam["sitting"], exam["due"] = False, clock["steps"] + _STUDY_PER_EXAM * exam["steps"]
    if _is_resit(exam):
        exam["bar"], exam["failures"], exam["due"] = score - error, 0, clock["steps"]
    elif _passes(exam, score):
        exam["bar"], exam["failures"] = max(score - error, exam["bar"]), 0
        clock["has_kept"] = True
        copy_into(parameters[KEPT], parameters[CANDIDATE])
    else:
        exam["failures"] += 1
