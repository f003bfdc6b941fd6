test_sample.py::test_fails: not mended yet
test_sample.py::test_waived: known
