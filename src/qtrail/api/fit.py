"""qt.fit, and qt.evaluate on a log"""

import os
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from qtrail.api.worlds import world as as_world
from qtrail.core.errors import QtrailError
from qtrail.core.settings import Spec

if TYPE_CHECKING:
    from qtrail.core.world import World
    from qtrail.offline.advice import CheckedLog
    from qtrail.results.estimated import LogEvaluation
    from qtrail.results.fitted import Fitted

_READ = 0.3  # About the share of a fit's time that reading takes.
_READING = "Reading the log"
_ROLLOUT = Spec("rollout", float, low=0, high=1)


def fit(
    log: Any,
    *,
    gamma: float | None = None,
    cautious: bool = True,
    rollout: float | None = None,
    generalise: bool | None = None,
    world: Any = None,
    progress: bool = True,
    **options: Any,
) -> "Fitted":
    """Advice from a log of past steps, and whether it is better than what the log did.

    Parameters
    ----------
    log
        A file, a data frame, a dictionary of arrays or a list of dictionaries. It needs a state, an
        action and a reward or a cost, and either a next state or an episode's id and a time.
    gamma
        The discount. By default 0.99, or the world's.
    cautious
        Depart from the log's usual action only where the evidence supports it. If false, give the
        plain optimum of the counts or of the regression.
    rollout
        The share of steps, from 0 to 1, that take the best guess. The others draw an action as the
        log did. By default it is 1 unless the log cannot rule out a loss of more than 1%.
    generalise
        Whether to fit a regression on the state's variables, which needs the extra "trees", or to
        count each state on its own. By default it generalises where the counts are thin.
    world
        Where the log came from, so that the advice takes that world's observations and can be
        evaluated there. The fit still uses the log alone.
    progress
        Show a bar if it takes a while.
    **options
        How to read it, as for `qt.world`: `columns`, `done`, `start`, `goal`, `sheet`, `decimal`.

    Returns
    -------
    Fitted
        A policy, with a `verdict`, a held-out `estimate`, a `baseline` and a `lift`.

    Examples
    --------
    >>> advice = qt.fit("examples/deliveries-log.csv", gamma=0.9)
    >>> advice.act("depot"), round(advice.value_at("depot"), 4)
    ('side streets', -7.7)
    """
    from qtrail.offline.advice import advise
    from qtrail.results.fitted import Fitted
    from qtrail.views.terminal.progress import progress_bar

    cautious = Spec("cautious", bool).check(cautious)
    rollout = None if rollout is None else _ROLLOUT.check(rollout)
    if world is not None:
        world = as_world(world)
        gamma = world.discount(gamma)
    with progress_bar("fit", progress, _READING) as report:
        study = _study(log, gamma, generalise, options, world)
        report(_READ)
        advice = advise(study, cautious, rollout, lambda share: report(_READ + (1 - _READ) * share))
        return Fitted.of(advice, cautious, world)


def is_log(source: Any, options: dict[str, Any]) -> bool:
    """Whether what was given as a world is a table of steps, with no probabilities."""
    is_file = isinstance(source, str | os.PathLike) and os.path.isfile(os.path.expanduser(source))  # noqa: PTH111, PTH113
    if not is_file and not isinstance(source, dict | list) and not hasattr(type(source), "columns"):
        return False
    from qtrail.io.tables import logs
    from qtrail.io.tables.options import TableOptions

    how = {name: options[name] for name in options.keys() & {"columns", "sheet", "header"}}
    return logs.is_log(source, TableOptions.create(how))


def evaluate_on_log(
    policy: Any, log: Any, gamma: float | None, options: dict[str, Any], progress: bool = True
) -> "LogEvaluation":
    """`qt.evaluate`, where a log stands in for the world."""
    from qtrail.results.estimated import evaluate_on
    from qtrail.results.runs import only_run
    from qtrail.views.terminal.progress import progress_bar

    policy, options = only_run(policy), dict(options)
    gamma = getattr(policy, "gamma", None) if gamma is None else gamma
    with progress_bar("evaluate", progress, _READING) as report:
        study = _study(log, gamma, options.pop("generalise", None), options)
        report(0.6)
        return evaluate_on(study, policy)


def _study(
    source: Any,
    gamma: float | None,
    generalise: bool | None,
    given: dict[str, Any],
    world: "World | None" = None,
) -> "CheckedLog":
    from qtrail.io.tables.logs import in_terms_of, open_log
    from qtrail.io.tables.options import TableOptions
    from qtrail.offline.advice import CheckedLog

    generalise = None if generalise is None else Spec("generalise", bool).check(generalise)
    if generalise is None and world is not None and world.model is not None:
        generalise = False
    options = TableOptions.create(given if gamma is None else given | {"gamma": gamma})
    log = open_log(source, options, as_labels=generalise is False)
    if options.start is not None:
        start = log.states.index(options.start)
        if not (log.state == start).any():
            raise QtrailError(f"The start {log.states.name(start)!r} has no action to take.")
        log = replace(log, starts=log.state[[(log.state == start).argmax()]])
    if world is not None:
        log = in_terms_of(world, log)
        generalise = False if log.states is world.states else generalise
    return CheckedLog(log, options.gamma, generalise)
