"""The flags for what a job runs on, and what measures it."""

from typing import Annotated

from typer import Option

Device = Annotated[str, Option(metavar="cpu|cuda", help="cuda trains on an NVIDIA card.")]
Energy = Annotated[
    str | None,
    Option(
        metavar="counters|FILE|estimate",
        help="Measure energy with hardware counters, or the log that a wattmeter is writing.",
    ),
]
Watts = Annotated[
    float, Option(metavar="W", help="The power of a busy core, for the energy estimate.")
]
