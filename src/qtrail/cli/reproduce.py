"""qtrail reproduce"""


def reproduce() -> None:
    raise NotImplementedError
