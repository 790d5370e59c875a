"""qt.load, qt.export and qt.report"""

import os
from os import PathLike
from pathlib import Path
from typing import Any

from qtrail.api.agents import agent as as_agent
from qtrail.core.errors import QtrailError
from qtrail.core.settings import Spec
from qtrail.io.checkpoint.archive import is_model_file
from qtrail.io.export.onnx import function_model, table_model
from qtrail.io.export.tables import Export, check_export_path
from qtrail.io.writing import check_writable, replacing
from qtrail.results import saving
from qtrail.results.policy import Policy
from qtrail.results.runs import only_run
from qtrail.views.board import is_weighted, sure_actions


def load(path: str | PathLike[str], *, agent: Any = None) -> Any:
    """The policy or the runs that were saved. Nothing that the file names is imported or run.

    Parameters
    ----------
    path
        A file that `.save()` or `--out` wrote.
    agent
        Runs of an agent of your own always load and act. To train them further, give it here.

    Returns
    -------
    Policy or Runs

    Examples
    --------
    >>> qt.solve("minefield").save("best.qtrail")
    >>> qt.load("best.qtrail").value
    94.0
    """
    if not isinstance(path, str | PathLike):
        raise QtrailError(f"Expected the path of a saved model, not {path!r}.")
    return saving.load(Path(path), None if agent is None else as_agent(agent))


def loaded(source: Any) -> Any:
    """What a path holds, or anything else as it is."""
    return load(source) if isinstance(source, str | PathLike) else source


def loaded_policy(source: Any) -> Any:
    """A saved model from its path. The path of a sheet stays, to be read against a world."""
    return load(source) if isinstance(source, str | PathLike) and is_saved_model(source) else source


def is_saved_model(source: str | PathLike[str]) -> bool:
    path = Path(source)
    return path.suffix == ".qtrail" or (os.path.isfile(path) and is_model_file(path))  # noqa: PTH113


def export(policy: Any, path: str | PathLike[str]) -> None:
    """Write a policy for use outside qtrail, in the user's own observations and actions.

    Parameters
    ----------
    policy
        Any that qtrail made, or a saved one's path.
    path
        A .csv or .json file holds its Q-table, an .onnx file runs it on another device, and an
        .html page plays it.

    Examples
    --------
    >>> qt.export(qt.solve("minefield"), "best.csv")
    """
    if not isinstance(path, str | PathLike):
        raise QtrailError(f"Expected the path to write to, not {path!r}.")
    target = Path(path)
    check_export_path(target)
    if target.suffix.lower() == ".onnx":
        model = _onnx_model(_one_policy(policy))
        with replacing(target) as stream:
            stream.write(model)
    elif target.suffix.lower() == ".html":
        from qtrail.results.estimated import Estimated
        from qtrail.results.playback import write_player

        if isinstance(policy := _one_policy(policy), Estimated) and not policy.figures["world"]:
            report(policy, target)  # A log holds no world to play in.
        else:
            write_player(policy, target)
    else:
        exported(policy).write(target)


def _one_policy(given: Any) -> Policy:
    policy = only_run(loaded(given))
    if not isinstance(policy, Policy):
        raise QtrailError(f"Expected a policy to export, not {type(policy).__name__}.")
    policy.require_single()
    return policy


def _onnx_model(policy: Policy) -> bytes:
    if policy.function is not None:
        return function_model(policy.world, policy.function)
    if policy.chances is not None:
        raise QtrailError("This policy acts at random, so it has no action to export.")
    if policy.generalises:
        raise QtrailError("Advice that generalises has no ONNX form. Use its rule, or its .act.")
    if policy.depends_on_step:
        raise QtrailError(
            "This policy's advice depends on the step, which an ONNX file is not told. Export it "
            "to .csv or .json."
        )
    return table_model(policy.world, policy.reward_q, policy.policy)


def exported(given: Any) -> Export:
    """A policy's Q-table, ready to be written."""
    policy = _one_policy(given)
    if policy.function is not None:
        raise QtrailError(
            f"This policy is {policy.function}, not a table. Export it to .onnx or .html."
        )
    notes = list(getattr(policy, "notes", policy.world.notes))
    if policy.generalises:
        notes.append(f"These are {len(policy.policy):,} of the log's states, as examples.")
    details: dict[str, Any] = {"gamma": policy.gamma, "notes": notes}
    extras = {
        "costs": policy.world.costs,
        "average": policy.average,
        "horizon": policy.horizon,
        "rule": getattr(policy, "lines", None),
    }
    details |= {name: each for name, each in extras.items() if each}
    return Export(
        policy.world,
        details | {"gamma": None} if policy.average else details,
        sure_actions(policy.behaviour),
        policy.v,
        policy.q,
        policy.evidence,
        policy.chances if is_weighted(policy.judged_in, policy.behaviour) else None,
        policy.changes if policy.depends_on_step else None,
    )


FIGURES = Spec("figure format", str, choices=("pdf", "svg", "png"))


def report(
    result: Any,
    path: str | PathLike[str],
    *,
    command: str | None = None,
    figures: str | None = None,
) -> None:
    """Write one self-contained page about a result, which leads with its answer.

    Parameters
    ----------
    result
        Runs, a policy, an evaluation, a comparison or a sweep; or a saved model's path.
    path
        An .html file. If it ends in .csv, the result's main table is written instead.
    command
        Shown as the way to repeat it.
    figures : {"pdf", "svg", "png"}, optional
        Also save each figure, and each table as CSV, in a folder beside the page.

    Examples
    --------
    >>> qt.report(qt.solve("minefield"), "best.html")
    """
    from qtrail.experiments import pages
    from qtrail.experiments.sweep.identity import versions
    from qtrail.io.export.tables import write_csv
    from qtrail.views.html.report import write_page, write_parts

    check_report(path := Path(path).expanduser(), figures)
    if not isinstance(result := loaded(result), pages.Result):
        raise QtrailError(
            "A report is of runs, a policy, an evaluation, a comparison or a sweep, not "
            f"{type(result).__name__}."
        )
    if path.suffix.lower() == ".csv":
        write_csv(path, pages.main_table(result).records())
        return
    page = pages.page_of(result)
    made_with = ", ".join(f"{name} {version}" for name, version in versions().items())
    write_page(page, path, command, f"Made with {made_with}.")
    if figures is not None:
        write_parts(page, parts_folder(path), f".{figures}")


def parts_folder(page: Path) -> Path:
    return page.with_name(f"{page.stem}-files")


def check_report(path: Path, figures: str | None = None) -> None:
    """Refuse a destination before any work is spent on it."""
    kinds = (".html", ".htm") if figures is not None else (".html", ".htm", ".csv")
    if path.suffix.lower() not in kinds:
        raise QtrailError(f"Cannot write {path}: its name must end in {' or '.join(kinds)}.")
    check_writable(path)
    if figures is not None:
        FIGURES.check(figures)
