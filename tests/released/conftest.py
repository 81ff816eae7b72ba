import pytest

from tests.released.pinned import HERE


@pytest.fixture(autouse=True)
def _same_everywhere(monkeypatch):
    """Output names the files that it read, and is wrapped to the terminal."""
    monkeypatch.chdir(HERE)
    monkeypatch.setenv("COLUMNS", "80")
