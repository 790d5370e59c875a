"""The simulators by name."""

from benchmarks.logs import held_out, tuned_on
from benchmarks.logs.simulator import Simulator

BY_NAME = {each.name: each for each in tuned_on.SIMULATORS + held_out.SIMULATORS}


def chosen(words: list[str]) -> tuple[Simulator, ...]:
    """Those that a command line names. With no word, those that were held out."""
    if "tuned" in words:
        return tuned_on.SIMULATORS
    return (
        tuple(BY_NAME[each] for each in words if each in BY_NAME) if words else held_out.SIMULATORS
    )
