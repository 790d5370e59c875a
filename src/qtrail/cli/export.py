"""qtrail export"""


def export() -> None:
    raise NotImplementedError
