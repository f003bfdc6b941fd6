"""What we send to a controller and how we read its answers, held against Linux's nvme.h."""

import pytest

from tutti_native.errors import ABI_MISMATCH
from tutti_native.nvme import BlockIo, Completion, PlainRegion, QueuePair, Transfer, status
from tutti_native.nvme import commands as c
from tutti_native.nvme import identify as i
from tutti_native.nvme.region import view
from tutti_native.snvme import HostBuffer

from .c_oracle import KERNEL_SHIMS, evaluate, find_kernel_nvme_header, number

pytestmark = [pytest.mark.contract, pytest.mark.category(ABI_MISMATCH)]

LBA, NSID = 0x0102030405060708, 0x0A0B0C0D
PAGES, LIST = (0x7_0000_5000, 0x7_0000_1000, 0x7_0000_9000), 0x9_0000_0000
CAP = 0x0001_0023_1E01_07FF


def io_command(opcode, blocks, rest):
    return (
        f"WITH(nvme_command, x.rw.opcode = {opcode}; x.rw.nsid = {NSID}; x.rw.slba = {LBA}; "
        f"x.rw.length = {blocks} - 1; {rest})"
    )


def sgl(at, address, length, kind):
    return f"{at}.addr = {address}; {at}.length = {length}; {at}.type = NVME_SGL_FMT_{kind} << 4"


USE_SGL = "x.rw.flags = NVME_CMD_SGL_METABUF; "
PRP = f"x.rw.dptr.prp1 = {PAGES[0]} + 512; x.rw.dptr.prp2 = "
# Blocks of 512 bytes from byte 512 of PAGES: (opcode, blocks, SGL), and the kernel's spelling.
TRANSFERS = {
    "one_prp": ((2, 7, False), io_command("nvme_cmd_read", 7, PRP + "0")),
    "two_prps": ((1, 15, False), io_command("nvme_cmd_write", 15, PRP + str(PAGES[1]))),
    "prp_list": ((1, 16, False), io_command("nvme_cmd_write", 16, PRP + str(LIST))),
    "sgl_block": (
        (2, 7, True),
        io_command(
            "nvme_cmd_read", 7, USE_SGL + sgl("x.rw.dptr.sgl", PAGES[0] + 512, 3584, "DATA_DESC")
        ),
    ),
    "sgl_segment": (
        (2, 16, True),
        io_command("nvme_cmd_read", 16, USE_SGL + sgl("x.rw.dptr.sgl", LIST, 48, "LAST_SEG_DESC")),
    ),
}
CHAINED_SGL = [
    f"WITH(nvme_sgl_desc, {sgl('x', PAGES[0], 4096, 'DATA_DESC')})",
    f"WITH(nvme_sgl_desc, {sgl('x', LIST + 4096, 32, 'LAST_SEG_DESC')})",
    f"WITH(nvme_sgl_desc, {sgl('x', PAGES[1], 4096, 'DATA_DESC')})",
    f"WITH(nvme_sgl_desc, {sgl('x', PAGES[2], 4096, 'DATA_DESC')})",
]
COMMANDS = {
    "flush": (c.flush(NSID), f"x.common.opcode = nvme_cmd_flush; x.common.nsid = {NSID}"),
    "identify_controller": (
        c.identify_controller(LIST),
        "x.identify.opcode = nvme_admin_identify; x.identify.cns = NVME_ID_CNS_CTRL; "
        f"x.identify.dptr.prp1 = {LIST}",
    ),
    "identify_namespace": (
        c.identify_namespace(NSID),
        "x.identify.opcode = nvme_admin_identify; x.identify.cns = NVME_ID_CNS_NS; "
        f"x.identify.nsid = {NSID}",
    ),
    "get_log_page": (
        c.get_log_page(c.LogPage.SMART, 4 * 0x30005),
        "x.common.opcode = nvme_admin_get_log_page; x.common.nsid = NVME_NSID_ALL; "
        "x.get_log_page.lid = NVME_LOG_SMART; x.get_log_page.numdl = 4; x.get_log_page.numdu = 3",
    ),
    "get_features": (
        c.get_features(c.Feature.NUMBER_OF_QUEUES),
        "x.features.opcode = nvme_admin_get_features; x.features.fid = NVME_FEAT_NUM_QUEUES",
    ),
}
DATA = {
    "controller": (
        i.Controller.parse,
        'WITH(nvme_id_ctrl, x.vid = 0x144d; memcpy(x.sn, "S123456789abcdefghij", 20); '
        'memcpy(x.mn, "Model  ", 7); memcpy(x.fr, "FW123456", 8); x.mdts = 9; '
        "x.oacs = NVME_CTRL_OACS_DBBUF_SUPP; x.nn = 70000; x.sgls = 0xf0001)",
        (0x144D, "S123456789abcdefghij", "Model", "FW123456", 9, 0x100, 70000, 0xF0001),
    ),
    "namespace": (
        i.Namespace.parse,
        f"WITH(nvme_id_ns, x.nsze = {LBA}; x.flbas = 0x13; x.lbaf[3].ds = 12; x.lbaf[3].ms = 8)",
        (LBA, 4096, 8),
    ),
    "error_log": (
        lambda entry: i.parse_error_log(entry + bytes(i.ERROR_ENTRY_SIZE)),
        "WITH(nvme_error_slot, x.error_count = 9; x.sqid = 37; x.cmdid = 5; "
        f"x.status_field = NVME_SC_READ_ERROR << 1 | 1; x.lba = {LBA}; x.nsid = {NSID})",
        [(9, 37, 5, 0x281, LBA, NSID)],
    ),
    "smart_log": (
        i.SmartLog.parse,
        "WITH(nvme_smart_log, x.critical_warning = 4; x.temperature[1] = 1; x.avail_spare = 99; "
        "x.percent_used = 3; x.unsafe_shutdowns[0] = 5; x.media_errors[15] = 1; "
        "x.num_err_log_entries[0] = 7)",
        (4, 256, 99, 3, 5, 1 << 120, 7),
    ),
}
STATUSES = {
    "SUCCESS": "success",
    "INVALID_OPCODE": "invalid opcode",
    "INVALID_FIELD": "invalid field",
    "CMDID_CONFLICT": "command id conflict",
    "DATA_XFER_ERROR": "data transfer error",
    "INTERNAL": "internal error",
    "ABORT_QUEUE": "aborted by queue deletion",
    "INVALID_NS": "invalid namespace or format",
    "SGL_INVALID_TYPE": "invalid SGL descriptor type",
    "LBA_RANGE": "LBA out of range",
    "NS_NOT_READY": "namespace not ready",
    "CQ_INVALID": "invalid completion queue",
    "QID_INVALID": "invalid queue id",
    "QUEUE_SIZE": "invalid queue size",
    "INVALID_QUEUE": "invalid queue deletion",
    "READ_ONLY": "write to a read-only range",
    "WRITE_FAULT": "write fault",
    "READ_ERROR": "unrecovered read error",
    "UNWRITTEN_BLOCK": "deallocated or unwritten block",
}
NUMBERS = {
    **{f"nvme_cmd_{each.name.lower()}": each for each in c.Opcode},
    **{
        f"nvme_admin_{each.name.lower()}".replace("doorbell_buffer_config", "dbbuf"): each
        for each in c.AdminOpcode
    },
    **{f"NVME_REG_{each.name}".replace("DOORBELLS", "DBS"): each for each in i.Register},
    "NVME_LOG_ERROR": c.LogPage.ERRORS,
    "sizeof(struct nvme_id_ctrl)": c.IDENTIFY_SIZE,
    "sizeof(struct nvme_smart_log)": i.SMART_SIZE,
}
CAP_FIELDS = [f"NVME_CAP_{name}({CAP}ULL)" for name in ("MQES", "TIMEOUT", "STRIDE", "MPSMIN")]
COMPLETION = (
    "WITH(nvme_completion, x.result.u32 = 0x11223344; x.sq_head = 2; x.sq_id = 37; "
    "x.command_id = 1; x.status = NVME_SC_READ_ERROR << 1 | 1)"
)


def read_header(path, folder):
    asked = [COMPLETION, *NUMBERS, *CAP_FIELDS, *CHAINED_SGL]
    asked += [f"NVME_SC_{name}" for name in STATUSES]
    asked += [f"WITH(nvme_command, {fields})" for _, fields in COMMANDS.values()]
    asked += [each[1] for each in (*TRANSFERS.values(), *DATA.values())]
    return evaluate(path, asked, folder, KERNEL_SHIMS)


@pytest.fixture(scope="module")
def linux(tmp_path_factory):
    header = find_kernel_nvme_header()
    if header is None:
        pytest.skip("this host has no kernel's nvme.h: install linux-headers, or run `make setup`")
    return read_header(header, tmp_path_factory.mktemp("nvme-header"))


@pytest.fixture
def memory():
    """Pages for an SQ, a CQ, the doorbells and, in the last two, pointer lists."""
    with HostBuffer(5 * 4096) as buffer:
        yield buffer


@pytest.fixture
def io(memory):
    sq, cq, bells, lists = (memory.address + 4096 * page for page in range(4))
    queue = QueuePair(sq=sq, cq=cq, sq_doorbell=bells, cq_doorbell=bells + 4, depth=8, qid=37)
    region = PlainRegion(lists, 8192, 4096, (LIST, LIST + 4096))
    return BlockIo(queue, region, block_size=512, max_transfer=1 << 20, nsid=NSID)


def transfer(opcode, blocks, offset):
    return Transfer(opcode, LBA, blocks, PlainRegion(0, 3 * 4096, 4096, PAGES), offset)


@pytest.mark.parametrize("name", TRANSFERS)
def test_io_command(name, linux, io):
    (opcode, blocks, use_sgl), spelling = TRANSFERS[name]
    assert io.command(transfer(opcode, blocks, 512), sgl=use_sgl).hex() == linux[spelling].hex()


def test_a_prp_list_has_each_page_after_the_first_and_chains_at_its_page_end(io):
    io.command(transfer(1, 24, 0), list_offset=4088)
    assert view(io.lists, 4088, 24).cast("Q").tolist() == [LIST + 4096, PAGES[1], PAGES[2]]


def test_an_sgl_segment_chains_at_its_page_end(linux, io):
    io.command(transfer(1, 24, 0), sgl=True, list_offset=4064)
    assert view(io.lists, 4064, 64).hex() == b"".join(linux[each] for each in CHAINED_SGL).hex()


@pytest.mark.parametrize("name", COMMANDS)
def test_other_command(name, linux):
    ours, fields = COMMANDS[name]
    assert ours.hex() == linux[f"WITH(nvme_command, {fields})"].hex()


def test_completion_entry(linux, io, memory):
    io.queue.submit([c.flush()] * 2)
    memory.view[4096:4112] = linux[COMPLETION]
    assert io.queue.reap(1, timeout=0) == [Completion(1, 0x281, 2, 37, 0x11223344)]
    assert memory.view[8192:8200].cast("I").tolist() == [2, 1], "the SQ tail and the CQ head"


@pytest.mark.parametrize("name", DATA)
def test_returned_data(name, linux):
    parse, spelling, expected = DATA[name]
    assert parse(linux[spelling]) == expected


def test_status_codes(linux):
    ours = {name: status.NAMES.get(number(linux[f"NVME_SC_{name}"])) for name in STATUSES}
    assert ours == STATUSES


def test_opcodes_and_registers(linux):
    assert {name: number(linux[name]) for name in NUMBERS} == NUMBERS


def test_capability_register(linux):
    mqes, timeout, stride, page = (number(linux[field]) for field in CAP_FIELDS)
    assert i.Capabilities.parse(CAP) == (mqes + 1, timeout / 2, stride, 4096 << page)


def test_doorbell_offsets_are_those_of_tuttis_module():
    assert i.Capabilities.parse(0x7FF).doorbells(37) == (0x1128, 0x112C)
