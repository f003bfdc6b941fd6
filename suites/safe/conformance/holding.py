"""Fixtures that give back what a conformance test took, whatever state it left things in."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import pytest

from tutti_native.errors import ABI_MISMATCH, KERNEL_DEFECT
from tutti_native.resource import Resource
from tutti_native.snvme import HOST_PAGE, HostBuffer

Keep = Callable[[Resource], Any]

# A wrong answer that leaves the drive and the kernel sound is only a broken rule.
abi_rule = pytest.mark.category(ABI_MISMATCH)
defect = pytest.mark.category(KERNEL_DEFECT)


@pytest.fixture
def keep(node: Any) -> Iterator[Keep]:
    """`keep(resource)` closes it after the test.

    The node's files close first, so a group or map that the test released by a raw call is not
    released again.
    """
    with ExitStack() as stack:
        yield stack.enter_context
        node.close_devices()


@pytest.fixture
def memory(keep: Keep) -> Callable[..., HostBuffer]:
    """`memory(pages=1)` is new host memory, on a 64 KiB boundary."""
    return lambda pages=1: keep(HostBuffer(pages * HOST_PAGE))


@pytest.fixture
def page(memory: Callable[[], HostBuffer]) -> int:
    """The address of a new host page."""
    return memory().address
