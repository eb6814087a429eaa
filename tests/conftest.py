"""Shared by every test, on Python 3.6 too."""

import os
from pathlib import Path

import pytest

SHARED = Path(os.environ.get("TRTFIT_TEST_DATA", str(Path(__file__).resolve().parents[2] / "shared")))


@pytest.fixture(scope="session")
def shared():
    """Real models, photos and logs, which their licences keep out of the repository."""
    if not (SHARED / "models").is_dir():
        pytest.skip("the real models are not in ../shared or $TRTFIT_TEST_DATA")
    return SHARED


@pytest.hookimpl(tryfirst=True)  # before -m chooses
def pytest_collection_modifyitems(items):
    for item in items:
        if "shared" in item.fixturenames:
            item.add_marker(pytest.mark.real_models)
