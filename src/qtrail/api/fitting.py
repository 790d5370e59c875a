"""qt.fit"""

from typing import Any


def fit(*args: Any, **kwargs: Any) -> Any:
    raise NotImplementedError
