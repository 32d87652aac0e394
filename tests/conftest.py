from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of reference models and public data beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("needs the reference models and public data in ../shared, which are not distributed")
    return SHARED
