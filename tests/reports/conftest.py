import pytest

from tutti_qual.reports.run import Run


@pytest.fixture
def run(tmp_path):
    return Run.open(tmp_path / "run")
