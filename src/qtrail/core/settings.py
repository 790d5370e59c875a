"""Settings dataclasses. One declaration gives validation, parsing from text, and the reference."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from numbers import Real
from typing import Any, ClassVar, Self, get_args, get_type_hints

import numpy as np

from qtrail.core.errors import QtrailError, unknown_name

_WORDS = {"true": True, "yes": True, "on": True, "1": True}
_WORDS |= {"false": False, "no": False, "off": False, "0": False}


@dataclass(frozen=True)
class Spec:
    """What one setting means and accepts."""

    name: str
    kind: type
    default: Any = None
    help: str = ""
    low: float = -math.inf
    high: float = math.inf
    open_low: bool = False
    choices: tuple[str, ...] = ()

    @property
    def accepts(self) -> str:
        if self.choices:
            return "one of " + ", ".join(self.choices)
        if self.kind not in (int, float):
            return "true or false" if self.kind is bool else "text"
        noun = "a whole number" if self.kind is int else "a number"
        low, high = f"{self.low:,.15g}", f"{self.high:,.15g}"
        if self.low == -math.inf:
            return noun
        if self.high == math.inf:
            return f"{noun} above {low}" if self.open_low else f"{noun}, {low} or more"
        return (
            f"{noun} above {low}, up to {high}" if self.open_low else f"{noun} from {low} to {high}"
        )

    def check(self, value: Any) -> Any:
        """The value as this setting's type, whether it came typed or as text."""
        if self.choices:
            if not isinstance(value, str) or value not in self.choices:
                raise unknown_name(self.name, value, self.choices)
            return value
        if self.kind is bool:
            parsed: Any = _WORDS.get(str(value).strip().lower())
        elif self.kind in (int, float):
            parsed = self._number(value)
        elif self.kind is str:
            parsed = value if isinstance(value, str) else None
        else:  # The class that declared a richer type checks it.
            return value
        if parsed is None:
            raise QtrailError(f"{self.name} must be {self.accepts}, not {value!r}.")
        return parsed

    def _number(self, value: Any) -> Any:
        if isinstance(value, bool | np.bool_) or not isinstance(value, str | Real):
            return None
        try:
            number = float(value)
        except (ValueError, OverflowError):
            return None
        above_low = number > self.low if self.open_low else number >= self.low
        if not (math.isfinite(number) and above_low and number <= self.high):
            return None
        if self.kind is float:
            return number
        return int(number) if number.is_integer() else None


def setting(default: Any, help: str, *limits: float, **details: Any) -> Any:
    """Declare a field of a `Settings` class: its default, its help, then its low and high limit."""
    details |= dict(zip(("low", "high"), limits, strict=False))
    return field(default=default, metadata={"help": help, **details})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The base of every agent's and built-in world's settings."""

    name: ClassVar[str]

    def __post_init__(self) -> None:
        for spec in self.specs():
            value = getattr(self, spec.name)
            if value is not None or spec.default is not None:
                object.__setattr__(self, spec.name, spec.check(value))

    @classmethod
    @cache
    def specs(cls) -> tuple[Spec, ...]:
        hints = get_type_hints(cls)
        return tuple(
            Spec(each.name, _kind(hints[each.name]), each.default, **each.metadata)
            for each in fields(cls)
        )

    @classmethod
    def reference(cls) -> dict[str, Any]:
        """The name, summary and settings, as plain data."""
        details = ("name", "default", "accepts", "help")
        return {
            "name": cls.name,
            "summary": (cls.__doc__ or "").strip().partition("\n")[0],
            "settings": [{key: getattr(spec, key) for key in details} for spec in cls.specs()],
        }

    @classmethod
    def create(cls, values: Mapping[str, Any]) -> Self:
        """Build from users' names and values, refusing names that do not exist."""
        known = [spec.name for spec in cls.specs()]
        for name in values:
            if name not in known:
                raise unknown_name(f"{cls.name} setting", name, known)
        return cls(**values)

    def __str__(self) -> str:
        changes = ", ".join(f"{name}={_text(value)}" for name, value in self.changed().items())
        return f"{self.name} ({changes})" if changes else self.name

    def changed(self) -> dict[str, Any]:
        """The settings that differ from their defaults."""
        values = ((spec, getattr(self, spec.name)) for spec in self.specs())
        return {spec.name: value for spec, value in values if value != spec.default}


def _text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:g}"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _kind(hint: Any) -> type:
    kinds = [kind for kind in get_args(hint) or (hint,) if kind is not type(None)]
    return kinds[0] if len(kinds) == 1 else object


GAMMA = Spec("gamma", float, low=0, high=1)
SEED = Spec("seed", int, low=0, high=10**15)


def check_count(name: str, value: Any, high: float = 10**15) -> int:
    """A positive whole number, such as a budget."""
    return int(Spec(name, int, low=1, high=high).check(value))
