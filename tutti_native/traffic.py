"""How many bytes this process's workloads have moved, against which link errors are judged.

Only bulk transfers are counted. A count that is too low makes that judgement stricter.
"""

_moved = 0


def add(size: int) -> None:
    global _moved
    _moved += size


def moved() -> int:
    return _moved
