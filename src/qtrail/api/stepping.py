"""qt.learner"""

from typing import Any


def learner(*args: Any, **kwargs: Any) -> Any:
    raise NotImplementedError
