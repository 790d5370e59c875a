"""qt.sweep"""

from collections.abc import Iterable
from itertools import product
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qtrail.core.errors import QtrailError, warn
from qtrail.training import plan
from qtrail.training.devices import check_device
from qtrail.views.progress import progress_bar

if TYPE_CHECKING:
    from qtrail.experiments.sweep.result import Sweep


def sweep(
    world: Any,
    agent: Any = None,
    space: Any = None,
    *,
    gamma: float | None = None,
    steps: float | None = None,
    seeds: int | Iterable[int] | None = None,
    seed: int | None = None,
    final_seeds: int | None = None,
    metric: str | None = None,
    search: str | None = None,
    trials: int | None = None,
    evaluation_episodes: int | None = None,
    watts: float | None = None,
    energy: str | PathLike[str] | None = None,
    device: str | None = None,
    out: str | PathLike[str] | None = None,
    cluster: Any = None,
    threads: int | None = None,
    progress: bool = True,
) -> "Sweep":
    """Tune agents with equal effort, then run each winner on fresh seeds and report that.

    `world` is a world, a list of them, or a study's TOML file. `agent` is an agent, a list, or a
    mapping from each to its own space. `space` maps a setting to its values, or to a range such
    as "0.01..1:log". Nothing is written unless there is a folder `out`, and then runs that it
    already holds are not made again. `cluster` is a Dask scheduler's address, a Dask client or
    any `concurrent.futures.Executor`. `energy` and `device` are as in `train`.
    After Ctrl-C it returns what was finished, with a warning.
    """
    from qtrail.api.studies import study_from
    from qtrail.experiments.sweep.cluster import connected
    from qtrail.experiments.sweep.folder import Folder
    from qtrail.experiments.sweep.metering import Metering
    from qtrail.experiments.sweep.result import Sweep
    from qtrail.experiments.sweep.runner import Runner

    terms = {"gamma": gamma, "steps": steps, "evaluation_episodes": evaluation_episodes}
    effort = {"search": search, "trials": trials, "seeds": seeds, "seed": seed}
    judging = {"final_seeds": final_seeds, "metric": metric, "watts": watts}
    given = {"agents": agent, "space": space, "device": device, **terms, **effort, **judging}
    study = study_from(world, given)
    device = study.arenas[0].device
    if cluster is None:  # Otherwise it is the workers that need a card.
        for arena, each in product(study.arenas, study.spaces):
            check_device(device, arena.world, each.base)
    elif energy not in (None, "estimate"):
        raise QtrailError("A meter reads this machine, so it cannot measure a cluster's work.")
    threads, path = plan.check_threads(threads), None if out is None else Path(out).expanduser()
    metering = Metering(energy, study.watts, device, progress)
    with connected(cluster) as executor, progress_bar("sweep", progress) as report:
        folder = None if path is None else Folder(path, metering)
        outcome = Runner(study, folder, executor, threads, report, metering).run()
    result = Sweep(study, outcome, path)
    if path is not None and not result.interrupted:
        result.save(path)
    if result.interrupted:
        warn("Interrupted. The sweep holds only the settings that were finished.")
    return result
