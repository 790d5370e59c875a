"""The TOML file that describes a study."""

import tomllib
from pathlib import Path
from typing import Any

from qtrail.core.errors import QtrailError
from qtrail.files.text import read_text

_OWN_KEYS = {"world", "worlds", "agent", "agents"}


def read_study(path: Path) -> dict[str, Any] | None:
    """Its keys, or None if it is a world's file."""
    try:
        written = tomllib.loads(read_text(path))
    except OSError as error:
        raise QtrailError(f"Cannot read {path}: {error.strerror}.") from None
    except (tomllib.TOMLDecodeError, UnicodeError, QtrailError) as error:
        raise QtrailError(f"{path}: It is not valid TOML: {error}.") from None
    return written if written.keys() & _OWN_KEYS else None
