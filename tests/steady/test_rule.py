"""SNIA's rule for five rounds."""

import statistics

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tutti_qual.reports.rounds import slope, unsteadiness


@pytest.mark.parametrize("scale", [1, 0.1, 1 / 3, 12345.678])
@pytest.mark.parametrize(
    ("values", "fault"),
    [
        ((90, 110, 100, 110, 90), ""),
        ((105, 102.5, 100, 97.5, 95), ""),
        ((400, 250, 100, 100, 100, 100, 100), ""),
        ((89, 111, 100, 111, 89), "they range over 22.0% of their mean, and 20% is allowed"),
        ((106, 103, 100, 97, 94), "their trend falls by 12.0%, and 10% is allowed"),
        ((94, 97, 100, 103, 106), "their trend rises by 12.0%, and 10% is allowed"),
        ((100, 100, 100, 100), "only 4 of 5 rounds ran"),
        ((0, 0, 0, 0, 0), "no command completed"),
    ],
)
def test_worked_examples(values, fault, scale):
    assert unsteadiness([each * scale for each in values]) == fault


def test_an_earlier_steady_stretch_does_not_count():
    assert unsteadiness([100] * 9 + [50])


@settings(deadline=None, derandomize=True, max_examples=50)
@given(st.lists(st.integers(0, 10**7), min_size=5, max_size=5))
def test_the_slope_is_the_standard_librarys(values):
    assert slope(values) == pytest.approx(statistics.linear_regression(range(5), values).slope)
