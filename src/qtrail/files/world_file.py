"""The TOML world file, whose keys are the settings of a custom grid or corridor."""

import tomllib
from pathlib import Path
from typing import Any

from qtrail.core.errors import QtrailError
from qtrail.core.settings import Spec
from qtrail.core.world import World
from qtrail.files.text import read_text
from qtrail.worlds.described import CustomCorridor, CustomGrid

_KINDS: dict[str, type[CustomGrid | CustomCorridor]] = {
    "grid": CustomGrid,
    "corridor": CustomCorridor,
}


def read_world_file(path: Path, options: dict[str, Any]) -> World:
    """`options` take the place of the file's keys."""
    try:
        written = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise QtrailError(f"It is not valid TOML: {error}.") from None
    if options.keys() & {"slip", "slippery"}:
        written = {key: value for key, value in written.items() if key not in ("slip", "slippery")}
    keys = written | options
    kind = Spec("kind", str, choices=tuple(_KINDS)).check(keys.pop("kind", "grid"))
    name = Spec("name", str).check(keys.pop("name", path.name))
    return _KINDS[kind].create(keys).named(name)
