"""All the code of a user's own that an environment can reach, across any number of files."""

import ast
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import Any

from qtrail.core.compile import fingerprint, names_in

_SCRIPT = "__main__"
_INSTALLED = {"site-packages", "dist-packages"}


def users_code(roots: Iterable[Any]) -> list[str | bytes]:
    """The files and the functions that these values lead to, in a fixed order."""
    waiting, seen, modules, functions = list(roots), dict[int, Any](), set[str](), set[str]()
    while waiting:
        if id(value := waiting.pop()) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, ModuleType):
            modules.add(value.__name__)
        elif _is_own(home := _home(value)):
            modules.add(home)
            if isinstance(value, FunctionType):
                functions.add(fingerprint(value))
        waiting += _reached_from(value)
    return [*sorted(functions), *_with_imports(modules)]


def _home(value: Any) -> str:
    return str((value if isinstance(value, FunctionType | type) else type(value)).__module__)


def _reached_from(value: Any) -> Iterator[Any]:
    if isinstance(value, list | tuple | set | dict):
        items = value.values() if isinstance(value, dict) else value
        yield from (each for each in items if not isinstance(each, int | float | str))
    elif isinstance(value, partial):
        yield from (value.func, value.args, value.keywords)
    elif isinstance(value, MethodType | staticmethod | classmethod | property):
        yield value.fget if isinstance(value, property) else value.__func__
    elif isinstance(value, ModuleType) or not _is_own(_home(value)):
        return
    elif isinstance(value, FunctionType):
        yield from (value.__globals__.get(name) for name in names_in(value.__code__))
        yield from (cell.cell_contents for cell in value.__closure__ or ())
    else:
        yield value.__bases__ if isinstance(value, type) else type(value)
        yield from getattr(value, "__dict__", {}).values()


def _is_own(module: str) -> bool:
    return module == _SCRIPT or _own_file(module) is not None


def _own_file(module: str) -> Path | None:
    """None for Python's, qtrail's and installed modules, and for a script, which also holds the
    study and changes when that is extended."""
    package = module.partition(".")[0]
    if package in sys.stdlib_module_names or package in ("qtrail", _SCRIPT):
        return None
    spec = _spec(module)
    path = Path((spec and spec.origin) or "")
    is_source = path.suffix == ".py" and path.is_file()
    return path if is_source and _INSTALLED.isdisjoint(path.parts) else None


def _spec(module: str) -> ModuleSpec | None:
    """Without importing anything, which would run it."""
    parent, _, name = module.rpartition(".")
    if module in sys.modules:
        return getattr(sys.modules[module], "__spec__", None)
    if not parent:
        return find_spec(module) if module else None
    folders = getattr(_spec(parent), "submodule_search_locations", None)
    return PathFinder.find_spec(name, list(folders)) if folders else None


def _with_imports(modules: set[str]) -> list[bytes]:
    """An import may be of a constant, or inside a function, where no value leads to its file."""
    waiting, sources = list(modules), dict[str, bytes]()
    while waiting:
        if (module := waiting.pop()) not in sources and (path := _own_file(module)):
            sources[module] = path.read_bytes()
            package = module if path.stem == "__init__" else module.rpartition(".")[0]
            with suppress(SyntaxError, ImportError):
                waiting += _imports(sources[module], package)
    return [sources[module] for module in sorted(sources)]


def _imports(source: bytes, package: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield (module := resolve_name("." * node.level + (node.module or ""), package))
            yield from (f"{module}.{each.name}" for each in node.names)
