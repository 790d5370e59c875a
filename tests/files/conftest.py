from pathlib import Path

import pytest


@pytest.fixture
def data():
    return Path(__file__).parents[1] / "data"


@pytest.fixture
def write(tmp_path):
    """Saves text byte for byte, and gives its path."""

    def write(text, name="file.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(text.encode(encoding))
        return path

    return write
