"""Confederation AI's benchmark."""

from qtrail.experiments import benchmark
from qtrail.experiments.compare import Terms, run_comparison
from qtrail.experiments.energy import DEFAULT_WATTS
from qtrail.experiments.reproductions.bench import Bench
from qtrail.experiments.reproductions.report import Report, measured, published
from qtrail.training.batch import DEFAULT_TARGET
from qtrail.views.panels import Panel
from qtrail.worlds.catalog import WORLDS


def artificial_brain(bench: Bench) -> Report:
    """The Artificial Brain against Q-learning on the 4x4 lake."""
    world = WORLDS[benchmark.WORLD]().build()
    terms = Terms(world, benchmark.GAMMA, bench.seeds, bench.threads, DEFAULT_TARGET, DEFAULT_WATTS)
    comparison = run_comparison(terms, benchmark.ENTRIES, ablations=True, progress=False)
    if comparison.interrupted:
        raise KeyboardInterrupt
    findings = []
    for each in comparison.contestants:
        runs, theirs = each.runs, each.entry.published
        percent = 100 * runs.batch.ledger["successes"] / runs.episodes
        label = f"{each.label}: success in {each.entry.episodes} episodes, %"
        if not theirs:
            findings.append(measured(label, percent))
            continue
        findings += [
            published(label, 100 * theirs["success_rate"], percent),
            published(
                "  performance, % an episode", theirs["performance"], percent / runs.episodes
            ),
            published(
                "  training time, seconds",
                theirs["training_seconds"],
                runs.effort.busy_seconds / len(runs),
                digits=3,
            ),
        ]
    curves = {label: comparison[label].curve("success") for label in comparison}
    panel = Panel(
        "The 4x4 lake", "Success rate", curves, {"target": DEFAULT_TARGET}, style={"xscale": "log"}
    )
    notes = [
        "Each published figure is one run, on other hardware.",
        "The published Brain's algorithm is not public. Ours is built to its description.",
        "For learning speed and energy as well: qtrail compare",
    ]
    return Report(findings, [panel], notes)
