"""The TOML file that describes a study."""

import tomllib
from pathlib import Path
from typing import Any

from qtrail.core.errors import QtrailError
from qtrail.files.text import read_text

_OWN_KEYS = {"world", "worlds", "agent", "agents"}


def read_study(path: Path) -> tuple[dict[str, Any], str] | None:
    """Its keys and its text, or None if it is a world's file."""
    try:
        written = tomllib.loads(text := read_text(path))
    except OSError as error:
        raise QtrailError(f"Cannot read {path}: {error.strerror}.") from None
    except (tomllib.TOMLDecodeError, UnicodeError, QtrailError) as error:
        raise QtrailError(f"{path}: It is not valid TOML: {error}.") from None
    return (written, text) if _OWN_KEYS & set(map(str.lower, written)) else None
