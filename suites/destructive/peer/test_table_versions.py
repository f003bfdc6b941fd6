"""The page tables of NVIDIA's drivers, old and new."""

import pytest

from tutti_native.snvme import SnvmeError
from tutti_native.standin import TABLE_VERSIONS, table_version

from ...safe.conformance.holding import abi_rule
from .placement import device_map, moves_data, placed_queue

pytestmark = [pytest.mark.destructive, pytest.mark.vm_only, pytest.mark.once, abi_rule]


@pytest.mark.parametrize("driver", TABLE_VERSIONS)
def test_each_version_of_the_page_table_is_accepted(standin_gpu, queues, driver):
    version = TABLE_VERSIONS[driver]
    with table_version(version):
        try:
            _, data = device_map(standin_gpu, queues)
        except SnvmeError as error:
            pytest.fail(
                f"mapped device memory whose page table has version {version:#010x}, as NVIDIA's "
                f"drivers report it; expected bus addresses, and saw: {error}"
            )
    moves_data(queues, placed_queue(standin_gpu, queues, "host", "host"), data)
