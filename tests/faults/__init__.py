"""Shows that the suites catch defects: `python -m tests.faults`."""
