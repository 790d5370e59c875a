"""qt.report"""

from os import PathLike
from pathlib import Path
from typing import Any

from qtrail.api.loading import loaded
from qtrail.core.errors import QtrailError
from qtrail.core.settings import Spec
from qtrail.files.writing import check_writable

FIGURES = Spec("figure format", str, choices=("pdf", "svg", "png"))


def report(
    result: Any,
    path: str | PathLike[str],
    *,
    command: str | None = None,
    figures: str | None = None,
) -> None:
    """Write one self-contained page about runs, a policy, a comparison or a sweep.

    `command` is shown as the way to repeat it. With `figures`, "pdf", "svg" or "png", each figure
    and each table is also saved in a folder beside the page. If `path` ends in .csv, the result's
    main table is written instead of a page.
    """
    from qtrail.experiments import pages
    from qtrail.experiments.sweep.identity import versions
    from qtrail.files.tables import write_csv
    from qtrail.views.report import write_page, write_parts

    check_report(path := Path(path).expanduser(), figures)
    if not isinstance(result := loaded(result), pages.Result):
        raise QtrailError(
            f"A report is of runs, a policy, a comparison or a sweep, not {type(result).__name__}."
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
