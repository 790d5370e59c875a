"""Optional libraries."""

from importlib import import_module
from typing import Any

from qtrail.core.errors import QtrailError


def require_extra(module: str, extra: str, job: str) -> Any:
    """Import a module that one of qtrail's extras installs, or say how to get it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise QtrailError(
            f'{job} needs the extra "{extra}" ({error}). In a clone of qtrail: '
            f'pip install ".[{extra}]"'
        ) from error
