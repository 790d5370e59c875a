"""What a reader must know before quoting a study."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from qtrail.experiments.sweep.identity import can_be_recognised
from qtrail.experiments.sweep.runner import Outcome
from qtrail.experiments.sweep.study import Study

_FEW_SEEDS = 10


def notes_on(
    study: Study, outcome: Outcome, winners: Sequence[Mapping[str, Any]], has_folder: bool
) -> Iterator[str]:
    if outcome.interrupted:
        rest = "Run it again to finish." if has_folder else "With a folder it could have resumed."
        yield f"Interrupted: only the settings that were finished are shown. {rest}"
    level = {(x.arena.label, x.space.label) for x in outcome.contests if x.all_level}
    yield from _edges(study, [x for x in winners if (x["world"], x["agent"]) not in level])
    for contest in outcome.contests:
        who = f"{contest.space.label} on {contest.arena.label}"
        if failed := sum(bool(trial.failures) for trial in contest.trials):
            yield f"{who}: {failed:,} of {len(contest.trials):,} settings diverged, and rank last."
        if contest.final is not None and contest.final.failures:
            yield f"{who}: {contest.final.failures:,} final runs diverged, and score as random."
        if contest.all_level:
            yield f"{who}: every setting scored the same. Another budget may tell them apart."
    efforts = {each.space.label: len(each.trials) for each in outcome.contests}
    if len(set(efforts.values())) > 1 and not outcome.interrupted:
        listed = ", ".join(f"{label} {count or 'none'}" for label, count in efforts.items())
        yield f"The tuning effort differed. Settings tried: {listed}."
    if study.final_seeds < _FEW_SEEDS:
        yield f"With fewer than {_FEW_SEEDS} fresh seeds, the intervals are rough."
    for arena in study.arenas:
        if arena.world.model is None and study.metric == "value":
            yield (
                f"{arena.label} has no model, so each policy is scored by its mean return over "
                f"{arena.evaluation_episodes:,} greedy episodes."
            )
        if has_folder and not can_be_recognised(arena.world):
            yield (
                f"{arena.label} is one environment of yours, whose state is unknown, so its runs "
                "are never reused. Give an id, or a function that makes it."
            )
    yield from outcome.metering.notes
    if outcome.damaged:
        yield f"These parts could not be read, so were run again: {', '.join(outcome.damaged)}."


def _edges(study: Study, winners: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    for space in study.spaces:
        worlds: dict[tuple[str, str], list[str]] = {}
        for winner in (each for each in winners if each["agent"] == space.label):
            for edge in winner["edges"].items():
                worlds.setdefault(edge, []).append(winner["world"])
        for (name, end), labels in worlds.items():
            where = f" on {', '.join(labels)}" * (len(study.arenas) > 1)
            beyond = "lower" if end == "low" else "higher"
            yield (
                f"{space.label}: the best {name} is at the {end} edge of its range{where}. "
                f"A {beyond} one may be better."
            )
