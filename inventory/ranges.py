"""Ranges of host names, as Slurm and pdsh write them: gpu-n[01-40], r[1-2]-n[1,3,5-8]."""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterable

MAX_HOSTS = 10_000

_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
# A word processor turns the hyphen into a dash, and Ansible writes a colon.
_SPAN = re.compile(r"\s*([0-9]{1,18})\s*(?:[-:\u2010-\u2014\u2212]\s*([0-9]{1,18})\s*)?")
_LAST_NUMBER = re.compile(r"(.*?)([0-9]{1,18})([^0-9]*)")


def is_range(text: str) -> bool:
    return "[" in text or "]" in text


def count(text: str) -> int:
    """How many names `text` stands for. Raises ValueError if it is malformed or too large."""
    if not is_range(text):
        return 1
    if len(text) > 10 * MAX_HOSTS or is_range(_BRACKETS.sub("", text)):
        raise ValueError("its brackets do not pair up. Write it like gpu-n[01-40].")
    total = math.prod(
        sum(len(numbers) for numbers, _ in _spans(inside)) for inside in _BRACKETS.findall(text)
    )
    if total > MAX_HOSTS:
        raise ValueError(f"it stands for more than {MAX_HOSTS:,} hosts. Check its numbers.")
    return total


def expand(text: str) -> list[str]:
    """The names in order. A text without brackets is one name."""
    count(text)
    choices = [
        [f"{n:0{width}}" for numbers, width in _spans(part) for n in numbers] if odd else [part]
        for part, odd in zip(_BRACKETS.split(text), itertools.cycle((False, True)))
    ]
    return ["".join(parts) for parts in itertools.product(*choices)]


def _spans(inside: str) -> list[tuple[range, int]]:
    """The numbers of each span, and the width that zeros pad them to."""
    spans = []
    for text in inside.split(","):
        if not (found := _SPAN.fullmatch(text)):
            raise ValueError("its brackets take numbers, as in gpu-n[01-40] or gpu-n[1,3,5-8].")
        first, last = found[1], found[2] or found[1]
        if int(last) < int(first):
            raise ValueError(f"{first}-{last} runs backwards. Write {last}-{first}.")
        if last != f"{int(last):0{len(first)}}":
            raise ValueError(f"{first}-{last} pads its ends differently. Give both one width.")
        spans.append((range(int(first), int(last) + 1), len(first)))
    return spans


def fold(names: Iterable[str]) -> list[str]:
    """Ranges that expand to `names`: n1, n2, n3, n7 and db become n[1-3,7] and db."""
    groups: dict[tuple[str, str | None], list[str]] = defaultdict(list)
    for name in dict.fromkeys(names):
        if found := _LAST_NUMBER.fullmatch(name):
            groups[found[1], found[3]].append(found[2])
        else:
            groups[name, None].append("")
    return [
        f"{head}{numbers[0] if len(numbers) == 1 else _folded(numbers)}{tail or ''}"
        for (head, tail), numbers in groups.items()
    ]


def _folded(numbers: list[str]) -> str:
    spans: list[list[str]] = []
    for number in sorted(numbers, key=lambda text: (len(text), text)):
        if spans and number == f"{int(spans[-1][1]) + 1:0{len(spans[-1][0])}}":
            spans[-1][1] = number
        else:
            spans.append([number, number])
    return f"[{','.join(a if a == b else f'{a}-{b}' for a, b in spans)}]"
