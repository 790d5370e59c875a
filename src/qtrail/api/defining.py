"""qt.define_agent"""

from typing import Any


def define_agent(*args: Any, **kwargs: Any) -> Any:
    raise NotImplementedError


def define_world(*args: Any, **kwargs: Any) -> Any:
    raise NotImplementedError
