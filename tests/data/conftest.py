from pathlib import Path

import pytest


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """Saves text or bytes as a file in the working folder, and gives its name."""
    monkeypatch.chdir(tmp_path)

    def save(content, name="data.csv"):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    return save
