import signal
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.runs")


def pytest_configure():
    """Under nohup, the runs that these tests start would inherit an ignored SIGHUP."""
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)


def pytest_ignore_collect(collection_path, config):
    """tests/guest changes drives, so only a VM may run it."""
    if collection_path == Path(__file__).with_name("guest"):
        return not (config.option.vm or config.option.inventory) or None
    return None


@pytest.fixture
def interruptible():
    """A shell starts its background jobs with SIGINT ignored, and Python leaves it so."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)
