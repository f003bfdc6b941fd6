"""The benchmark's arithmetic. Speed itself is never asserted in a test."""

from benchmarks.ratios import Comparison, document


def test_a_ratio_is_the_median_of_paired_rounds_and_can_be_missed():
    slow = Comparison("iops_vs_fio", [(10, 10), (140, 100), (9, 1)], "a setting")
    fast = Comparison("verify_vs_memcpy", [(8, 10)], "a size")
    saved = document([slow, fast], {})
    assert saved["ratios"] == {"iops_vs_fio": 1.4, "verify_vs_memcpy": 0.8}
    assert [each["met"] for each in saved["details"].values()] == [False, True]
    assert "MISSED" in str(slow) and "(emulated)" in str(slow) and "emulated" not in str(fast)
