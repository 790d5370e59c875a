"""qt.reproduce"""

from typing import Any


def reproduce(*args: Any, **kwargs: Any) -> Any:
    raise NotImplementedError
