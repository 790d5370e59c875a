"""What a run cost in energy. Without a meter that is an estimate, and it says so."""

from typing import Any

from qtrail.core.settings import Spec

DEFAULT_WATTS = 10.0
WATTS = Spec("watts", float, low=0, high=1e6, open_low=True)


def estimate_energy(cpu_seconds: float, seconds: float, watts: float) -> dict[str, Any]:
    joules = cpu_seconds * watts
    return {
        "cpu_seconds": cpu_seconds,
        "power_watts": joules / seconds if seconds else None,
        "energy_joules": joules,
        "energy_source": "estimate",
    }


def assumption(watts: float) -> str:
    return (
        f"Power and energy are estimates, not measurements: CPU time at an assumed {watts:g} W "
        "for a busy core (--watts sets it)."
    )
