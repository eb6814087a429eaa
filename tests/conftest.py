"""Shared by every test, on Python 3.6 too."""

import collections
import os
import signal
from pathlib import Path

import pytest

SHARED = Path(os.environ.get("TRTFIT_TEST_DATA", str(Path(__file__).resolve().parents[2] / "shared")))


@pytest.fixture(scope="session")
def shared():
    """Real models, photos and logs, which their licences keep out of the repository."""
    if not (SHARED / "models").is_dir():
        pytest.skip("the real models are not in ../shared or $TRTFIT_TEST_DATA")
    return SHARED


def pytest_configure():
    """A shell's background job ignores Ctrl-C, and so would the programs that tests interrupt."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests that are marked slow")
    parser.addoption("--quick-in", metavar="FOLDER", help="but not those in this folder")


@pytest.hookimpl(tryfirst=True)  # before -m chooses
def pytest_collection_modifyitems(config, items):
    cases, quick = collections.Counter(), config.getoption("--quick-in")
    for item in items:
        if "shared" in item.fixturenames:
            item.add_marker(pytest.mark.real_models)
        slow = item.get_closest_marker("slow")
        cases[item.function] += 1
        wanted = config.getoption("--slow") and not (quick and item.nodeid.startswith(quick))
        if slow and cases[item.function] > slow.kwargs.get("keep", 0) and not wanted:
            item.add_marker(pytest.mark.skip("slow: give --slow"))
