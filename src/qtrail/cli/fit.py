"""qtrail fit"""


def fit() -> None:
    raise NotImplementedError
