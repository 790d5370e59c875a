"""qt.export"""

from typing import Any


def export(*args: Any, **kwargs: Any) -> Any:
    raise NotImplementedError
