"""From a log to advice, and to what the log can honestly say about any policy.

Advice is judged by cross-fitting: each row is scored by the advice that was learned without its
episode's fold. The checks decide first whether the log can compare actions at all.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from qtrail.core.arrays import Array, Bools, Ints
from qtrail.core.errors import QtrailError
from qtrail.core.machine import require_memory
from qtrail.io.tables.episodes import Log
from qtrail.io.tables.logs import variables_of
from qtrail.offline.advisor import BLOCK
from qtrail.offline.checks import Memory, memory_of
from qtrail.offline.choice import choose_model
from qtrail.offline.counts import Counts
from qtrail.offline.estimates import Interval, Judge, Judgement, Sample, Trial
from qtrail.offline.rollout import Candidate
from qtrail.offline.rules import Rule, find_rule

Verdict = Literal["better", "worse", "no evidence", "cannot tell"]
Progress = Callable[[float], None]

_LEAST_COVERAGE = 0.9
_WORTH_MIXING = 0.5  # A smaller rollout gives way to the usual actions, where they are safe.
_RULE_ROWS = 6000
_BYTES_A_STEP = 80


class Conclusion(NamedTuple):
    """What a log says of a policy. `doubt` is why it cannot tell, as the end of a sentence."""

    judgement: Judgement
    verdict: Verdict
    doubt: str = ""


class CheckedLog:
    """A log, its model, and the checks of whether it can compare actions."""

    def __init__(self, log: Log, gamma: float, generalise: bool | None = None) -> None:
        if gamma == 1 and not log.ended.any():
            raise QtrailError("No episode of this log ends, so give a gamma below 1.")
        if not log.countable.any():
            raise QtrailError(
                "No row that goes on has a next state, and the endings alone would mislead. Check "
                "the episode's id, or mark every row as an ending if each decision stands alone."
            )
        self.log = log = _row_by_row(log)
        self.sample, self.variables = Sample(log, gamma), variables_of(log)
        self.model: Any
        self.model, self._notes = choose_model(self.sample, self.variables, generalise)
        self.judge = Judge(self.model)

    @cached_property
    def memory(self) -> Memory:
        if self.model.is_deterministic or self.sample.is_tiny:
            return Memory(outcomes=False, actions=False)
        return memory_of(self.sample, self.model, self.judge.own.values)

    @property
    def is_confounded(self) -> bool:
        return all(self.memory) and self.log.propensity is None and self.model.is_varied

    @cached_property
    def doubt(self) -> str:
        """Why this log cannot show that any advice is better, if it cannot."""
        if not self.model.is_varied:
            return "the log never varies its action in like states"
        if self.is_confounded:
            return "the log's actions followed something that the state leaves out"
        return f"{self.sample.size:,} steps are too few to judge by" * self.sample.is_tiny

    @cached_property
    def usual(self) -> Trial:
        """The trial of always taking the log's usual action."""
        return self.judge.trial(self.model.usual[self.log.state])

    def finding(self, trial: Trial, is_given: bool = False) -> Conclusion:
        """A policy that `is_given` was not learned from this log."""
        if trial.valuation.is_endless:
            raise QtrailError(
                "By this log the policy may never end an episode, so at gamma 1 it has no finite "
                "value. Give a gamma below 1."
            )
        held_out = not is_given and not self.model.is_deterministic
        judgement = trial.judgement(self.usual if held_out else None, is_given)
        estimate, baseline, lift, coverage = judgement
        if self.is_confounded:
            if not is_given:
                estimate, lift = baseline, Interval(0.0, 0.0, 0.0)
            estimate, lift = (Interval(each.mean, -np.inf, np.inf) for each in (estimate, lift))
        rounding = 1e-6 * max(abs(baseline.mean), abs(estimate.mean))
        if max(map(abs, lift)) <= rounding or not (is_given or self.model.is_varied):
            estimate, lift = baseline, Interval(0.0, 0.0, 0.0)
        judgement = Judgement(estimate, baseline, lift, coverage)
        if self.doubt:
            return Conclusion(judgement, "cannot tell", self.doubt)
        if lift.low > rounding or lift.high < -rounding:
            return Conclusion(judgement, "better" if lift.mean > 0 else "worse")
        if coverage < _LEAST_COVERAGE:
            doubt = f"the log has not tried {1 - coverage:.0%} of the steps that it would take"
            return Conclusion(judgement, "cannot tell", doubt)
        return Conclusion(judgement, "no evidence")

    @property
    def notes(self) -> list[str]:
        notes = [*self.log.notes, *self._notes]
        if self.memory.outcomes:
            notes.append(
                "Earlier steps predict what happens next better than the state does alone, so the "
                "state leaves something out. Add it as a column if you can."
            )
        return notes

    def held_out(self, choose: Callable[[int, Ints], Array], dtype: type = np.int32) -> Array:
        """Something for each row, by `choose(fold, rows)`."""
        chosen: Array = np.empty(self.sample.size, dtype)
        fold_of = self.sample.fold(self.model.folds)
        for fold in range(self.model.folds):
            rows = np.flatnonzero(fold_of == fold)
            chosen[rows] = choose(fold, rows)
        return chosen


@dataclass(frozen=True)
class Advice:
    """What was learned from all rows, and from all but each fold."""

    study: CheckedLog
    mode: str  # "cautious", "plain", or "usual" where it keeps to what the log usually did.
    learned: Any
    by_fold: list[Any]  # Empty if there is nothing to overfit, or too little to hold out.
    chosen: Ints  # In each row, the best guess that was learned without it.
    trial: Trial
    rollout: float = 1.0  # The share of steps that take the best guess. The rest do as the log did.

    @cached_property
    def finding(self) -> Conclusion:
        found = self.study.finding(self.trial)
        if self.mode != "cautious" or not self.by_fold or not isinstance(self.study.model, Counts):
            return found
        # In a thin state, a fold's advice lacks the very rows that the whole log's advice rests
        # on. There the truth may be as good as the table's own values.
        estimate, baseline, lift, coverage = found.judgement
        own = np.nanmean(self.learned.v[self.study.log.starts]) - estimate.mean
        more = float(self.rollout * self.trial.valuation.thin * max(own, 0))
        estimate, lift = (each._replace(high=each.high + more) for each in (estimate, lift))
        return found._replace(judgement=Judgement(estimate, baseline, lift, coverage))

    @cached_property
    def actions(self) -> Ints:
        """The best guess in each row's state."""
        chosen: Ints = self.study.model.actions(self.learned, self.study.log.state)
        return chosen

    def shares(self, rollout: float) -> Array:
        """Each row's chance of its own action, held out."""
        model, log = self.study.model, self.study.log

        def of_fold(fold: int, rows: Ints) -> Array:
            learned, found = self.by_fold[fold] if self.by_fold else self.learned, []
            for part in np.array_split(rows, len(rows) // BLOCK + 1):
                chances = model.chances(learned, log.state[part], rollout)
                found.append(chances[np.arange(len(part)), log.action[part]])
            return np.concatenate(found)

        return self.study.held_out(of_fold, np.float32)

    def rule(self, tolerance: float, max_branches: int) -> tuple[Rule, Trial]:
        """A short rule, and its trial: each fold judges the rule of the advice made without it."""
        study, (estimate, _, lift, _) = self.study, self.finding.judgement
        allowed = tolerance * abs(estimate.mean)
        if self.finding.verdict == "better":
            allowed = min(allowed, lift.mean / 10)

        def rule_of(learned: Any, among: Bools) -> Rule:
            return _rule(study, learned, among, allowed, max_branches)

        def follow(rule: Rule, rows: Ints) -> Ints:
            distinct, which = np.unique(study.log.state[rows], return_inverse=True)
            return rule.actions({name: x[distinct] for name, x in study.variables.items()})[which]

        rule = rule_of(self.learned, np.ones(study.sample.size, bool))
        if not self.by_fold:
            return rule, study.judge.trial(rule.actions(study.variables)[study.log.state])
        fold_of = study.sample.fold(len(self.by_fold))
        chosen = study.held_out(
            lambda fold, rows: follow(rule_of(self.by_fold[fold], fold_of != fold), rows)
        )
        return rule, study.judge.trial(chosen)


def advise(study: CheckedLog, cautious: bool, rollout: float | None, progress: Progress) -> Advice:
    """With no `rollout`, cautious advice gets the largest that is safe."""
    model = study.model
    mode = "cautious" if cautious and not model.is_deterministic else "plain"
    if mode == "cautious" and (study.is_confounded or not model.is_varied):
        advice = _usual_advice(study)
    else:
        advice = _best_guess(study, mode, progress)
    if rollout is None and cautious and advice.by_fold:
        guess = Candidate(advice.trial, advice.finding.judgement)
        usual = Candidate(study.usual, study.usual.judgement())
        if isinstance(model, Counts) and not (guess.is_safe and guess.beats(usual)):
            guess = replace(guess, expected=model.expected_gain(advice.learned, study.judge.own))
        rollout = 0.0
        if guess.beats(usual) or not usual.is_safe:
            rollout = 1.0 if guess.is_safe else guess.safe_rollout(advice.shares(0))
        if usual.is_safe and rollout < _WORTH_MIXING:
            return _usual_advice(study)
    if rollout is None or rollout == 1:
        return advice
    trial = study.judge.trial(advice.chosen, advice.shares(rollout))
    return replace(advice, trial=replace(trial, copied=1 - rollout), rollout=rollout)


def _usual_advice(study: CheckedLog) -> Advice:
    chosen = study.model.usual[study.log.state]
    return Advice(study, "usual", study.model.learn("usual"), [], chosen, study.usual)


def _best_guess(study: CheckedLog, mode: str, progress: Progress) -> Advice:
    model, state = study.model, study.log.state
    learned, by_fold = model.learn(mode), []

    def choose(fold: int, rows: Ints) -> Ints:
        progress((fold + 1) / (model.folds + 2))
        by_fold.append(model.learn(mode, fold))
        actions: Ints = model.actions(by_fold[-1], state[rows])
        return actions

    is_whole = model.is_deterministic or study.sample.is_tiny
    chosen = model.actions(learned, state) if is_whole else study.held_out(choose)
    return Advice(study, mode, learned, by_fold, chosen, study.judge.trial(chosen))


def _rule(study: CheckedLog, learned: Any, among: Bools, allowed: float, max_branches: int) -> Rule:
    """The shortest rule that, by the advice's own scores, gives up no more than is allowed."""
    sample, own = study.sample, study.judge.own
    most = 200_000 if isinstance(study.model, Counts) else _RULE_ROWS
    states, visits = np.unique(study.log.state[sample.some(most, among)], return_counts=True)
    scores, wanted = study.model.scores(learned, states), study.model.actions(learned, states)
    with np.errstate(invalid="ignore"):
        regrets = scores[np.arange(len(states)), wanted, None] - scores
    # An action that may not be advised is worse than any that may, and loses at least a step's pay.
    step = np.abs(study.log.reward[: 10 * _RULE_ROWS]).mean() or 1.0
    worst = max(2 * regrets[np.isfinite(regrets)].max(initial=0.0), step)
    regrets = np.where(np.isfinite(regrets), regrets.clip(0) + 1e-6 * worst, worst)
    regrets[np.arange(len(states)), wanted] = 0
    weights = visits / visits.sum() * own.steps
    variables = {name: column[states] for name, column in study.variables.items()}

    def loss(rule: Rule) -> float:
        return float(weights @ regrets[np.arange(len(states)), rule.actions(variables)])

    limits: dict[str, Any] = {"tolerance": allowed, "max_branches": max_branches}
    return find_rule(variables, wanted, loss, weights=weights, regrets=regrets, **limits)[0]


def _row_by_row(log: Log) -> Log:
    if log.count is None:
        return log
    steps = float(log.count.sum())
    require_memory(steps * _BYTES_A_STEP, f"A log of {steps:,.0f} steps", "Scale its counts down.")
    log = log.take(np.repeat(np.arange(len(log.count)), log.count))
    return replace(log, count=None, begins=np.ones(len(log.state), bool))
