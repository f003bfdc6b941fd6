"""The bindings and our module's header, each held against the layouts and numbers of Tutti's."""

from pathlib import Path

import pytest

from tutti_native.errors import ABI_MISMATCH
from tutti_native.snvme import Capability, Ioctl, MapKind, abi

from .c_oracle import evaluate, number

pytestmark = [pytest.mark.contract, pytest.mark.category(ABI_MISMATCH)]

HEADER = Path(__file__).resolve().parents[2] / "kernel_module/include/snvme_uapi.h"

# As measured on Tutti's module: the size, then field@offset+size.
LAYOUTS = {
    "pci_device_addr": "16 domain@0+4 bus@4+4 slot@8+4 func@12+4",
    "nvm_ioctl_map": "40 vaddr_start@0+8 n_pages@8+8 ioaddrs@16+8 ioq_idx@24+4 is_cq@28+4 "
    "group_id@32+4 map_kind@36+1 reserved0@37+3",
    "nvm_ioctl_dev": "104 nr_user_q@0+4 start_cq_idx@4+4 dstrd@8+1 max_data_size@16+8 "
    "block_size@24+8 disk_name@32+32 q_depth@64+2 reserved0@66+2 bar0_size@68+4 "
    "max_user_qid@72+4 max_queues_per_group@76+4 sgl_supported@80+4 abi_version@84+4 "
    "capabilities@88+4 reserved1@92+12",
    "nvm_ioctl_queue_group": "32 group_id@0+4 flags@4+4 max_queues@8+4 reserved@12+20",
    "nvm_user_queue_pair_in": "16 sq_vaddr@0+8 cq_vaddr@8+8",
    "nvm_user_queue_pair_out": "16 sq_doorbell_offset@0+4 cq_doorbell_offset@4+4 qid@8+4 "
    "reserved@12+4",
    "nvm_ioctl_add_user_queue": "1056 group_id@0+4 nr_pairs@4+4 flags@8+4 reserved@12+20 "
    "pairs@32+512 out_pairs@544+512",
    "nvm_ioctl_raw_admin": "92 sqe@0+64 result_dw0@64+4 result_dw1@68+4 nvme_status@72+2 "
    "reserved0@74+2 reserved1@76+16",
    "nvm_queue_group": "16 owner_id@0+4 count@4+4 numa_node@8+4 reserved@12+4",
    "nvm_ioctl_setup": "160 ioq_num@0+4 flags@4+4 cap_kernel_ioq@8+4 nr_write@12+4 nr_poll@16+4 "
    "nr_groups@20+4 reserved@24+8 groups@32+128",
}
NUMBERS = {
    "SNVM_DEVICE_BIND": 0x40109001,
    "SNVM_DEVICE_UNBIND": 0x40109002,
    "SNVM_CHRDEV_CREATE": 0xC0109003,
    "SNVM_CHRDEV_REMOVE": 0x40109004,
    "NVM_MAP_HOST_MEMORY": 0x40288001,
    "NVM_MAP_DEVICE_MEMORY": 0x40288002,
    "NVM_MAP_DEVICE_QUEUE_MEMORY": 0x40288003,
    "NVM_UNMAP_HOST_MEMORY": 0x40088004,
    "NVM_UNMAP_DEVICE_MEMORY": 0x40088005,
    "NVM_UNMAP_DEVICE_QUEUE_MEMORY": 0x40088006,
    "NVM_SET_IOQ_NUM": 0x40A08007,
    "NVM_SET_SHARE_REG": 0x40688008,
    "NVM_GET_DEV_INFO": 0x80688009,
    "NVM_CLEAR_IOQ_NUM": 0x4068800A,
    "NVM_RAW_ADMIN_CMD": 0xC05C800B,
    "NVM_CREATE_QUEUE_GROUP": 0xC020800C,
    "NVM_DESTROY_QUEUE_GROUP": 0x4004800D,
    "NVM_ADD_USER_QUEUE": 0xC420800E,
    "NVM_SET_KERNEL_IOQ_CAP": 0x4004800F,
}
# The header's name: the bindings' value, and Tutti's.
CONSTANTS = {
    "SNVME_ABI_VERSION": (max(abi.PAIRS_PER_GROUP), 2),
    "NVM_MAX_QUEUES_PER_GROUP": (abi.PAIRS_PER_GROUP[2], 32),
    "NVM_HOST_PAGE_SIZE": (abi.HOST_PAGE, 4096),
    "NVM_DEVICE_PAGE_SIZE": (abi.DEVICE_PAGE, 65536),
    "NVM_MAP_KIND_UNSPECIFIED": (MapKind.UNSPECIFIED, 0),
    "NVM_MAP_KIND_RING_SQ": (MapKind.RING_SQ, 1),
    "NVM_MAP_KIND_RING_CQ": (MapKind.RING_CQ, 2),
    "NVM_MAP_KIND_DATA": (MapKind.DATA, 3),
    "NVM_CAP_QUEUE_GROUPS": (Capability.GROUPS, 1),
    "NVM_CAP_USER_QUEUES": (Capability.USER_QUEUES, 2),
    "NVM_CAP_RAW_ADMIN": (Capability.RAW_ADMIN, 4),
    "NVM_CAP_KERNEL_IOQ_CAP": (Capability.KERNEL_IOQ_CAP, 8),
    "NVM_CAP_MAP_KINDS": (Capability.MAP_KINDS, 16),
}


def spell(size, fields):
    return [str(size), *(f"{name}@{at}+{length}" for name, (at, length) in fields.items())]


def questions(struct):
    """For each field, the C expressions of its offset and its size."""
    names = [word.partition("@")[0] for word in LAYOUTS[struct].split()[1:]]
    return {
        name: (f"offsetof(struct {struct}, {name})", f"sizeof(((struct {struct} *)0)->{name})")
        for name in names
    }


def read_header(path, folder):
    asked = [*NUMBERS, *CONSTANTS, *(f"sizeof(struct {struct})" for struct in LAYOUTS)]
    asked += [each for struct in LAYOUTS for pair in questions(struct).values() for each in pair]
    answers = evaluate(path, asked, folder)
    return {expression: number(value) for expression, value in answers.items()}


@pytest.fixture(scope="module")
def header(tmp_path_factory):
    return read_header(HEADER, tmp_path_factory.mktemp("snvme-header"))


@pytest.mark.parametrize("struct", LAYOUTS)
def test_struct_layout(struct, header):
    expected = LAYOUTS[struct].split()
    fields = {name: (header[at], header[size]) for name, (at, size) in questions(struct).items()}
    assert spell(header[f"sizeof(struct {struct})"], fields) == expected, "in the module's header"
    assert spell(*abi.layout(struct)) == expected, "in the bindings"


def test_ioctl_numbers(header):
    assert {name: header[name] for name in NUMBERS} == NUMBERS, "in the module's header"
    assert {name: Ioctl[name.partition("_")[2]] for name in NUMBERS} == NUMBERS, "in the bindings"


def test_constants(header):
    expected = {name: value for name, (_, value) in CONSTANTS.items()}
    assert {name: header[name] for name in CONSTANTS} == expected, "in the module's header"
    assert {name: own for name, (own, _) in CONSTANTS.items()} == expected, "in the bindings"


def test_abi_1_adds_queues_with_its_shorter_request():
    ioctl, request = abi.add_request(7, [(0x1000, 0x2000)] * 16, version=1)
    request.out_pairs[0].sq_doorbell_offset = 0x1128
    data = abi.bytes_of(request)
    assert (ioctl, len(data)) == (0xC220800E, 544)
    words = {at: number(data[at : at + 4]) for at in (0, 4, 272, 280, 288)}
    assert words == {0: 7, 4: 16, 272: 0x1000, 280: 0x2000, 288: 0x1128}
