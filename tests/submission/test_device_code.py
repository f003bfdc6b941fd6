"""What the compilers make of the doorbell and the poll, and what is said of a refused BAR."""

import re
from types import SimpleNamespace

import pytest

from tutti_native.accel import VENDORS, AccelError, Compiler
from tutti_native.cuda.jitlink import compile_ptx
from tutti_native.errors import SetupError
from tutti_native.submit import doorbells
from tutti_native.submit.kernels import SUBMIT


def test_both_kernels_ring_both_doorbells_with_an_mmio_store():
    kernels = compile_ptx(SUBMIT, "sm_90").read_text().split(".entry ")[1:]
    assert [each.count("st.mmio.relaxed.sys.global.u32") for each in kernels] == [2, 2]


@pytest.mark.parametrize(
    ("vendor", "fenced"), [("CUDA", 0), ("HIP", 1), ("MACA", 1), ("MUSA", 1), ("HOST", 0)]
)
def test_each_look_at_a_completion_is_fenced_where_the_vendor_needs_it(tmp_path, vendor, fenced):
    (tmp_path / "marks.h").write_text("#define TUTTI_THREADFENCE_SYSTEM the_fence\n")
    compiler = Compiler(VENDORS["host"], primitives=tmp_path / "marks.h")
    flags = ["-E", "-P", "-UTUTTI_USE_HOST", f"-DTUTTI_USE_{vendor}"]
    text = compiler.compile(SUBMIT, flags=flags).read_text()
    assert re.search(r"look_at_completion\(\) const {\s*return tutti::poll\(", text)
    assert re.search(r" poll\(const T \*word\) {(.*?)}", text, re.S)[1].count("the_fence") == fenced


def bar_with(host, stride_field):
    memory = host.pinned(1 << 20, 4096)
    address = memory.address
    memory.close()  # HOST only notes the range
    return SimpleNamespace(
        size=1 << 20, at=lambda offset: address + offset, read64=lambda _: stride_field << 32
    )


@pytest.mark.parametrize(("stride", "last_qid", "pages"), [(0, 511, 1), (0, 512, 2), (10, 3, 8)])
def test_only_the_doorbell_pages_are_registered(host, monkeypatch, stride, last_qid, pages):
    bar, asked, register = bar_with(host, stride), [], host.register
    monkeypatch.setattr(host, "register", lambda *a, io: asked.append((*a, io)) or register(*a))
    with doorbells.Doorbells(host, bar, last_qid, "a drive") as made:
        assert made.at(0x1008).address == bar.at(0x1008)
    assert asked == [(bar.at(0x1000), pages * 4096, True)]


@pytest.mark.parametrize(
    ("vendor", "code", "dkms", "cause"),
    [
        ("cuda", 800, False, "CAP_SYS_ADMIN"),
        ("cuda", 801, False, "even for root"),
        ("cuda", 712, False, "already"),
        ("cuda", 1, False, r"kernel log\.$"),
        ("hip", 1, False, "kernel's own amdgpu"),
        ("hip", 1, True, r"kernel log\.$"),
    ],
)
def test_refused_registration_gives_its_cause(monkeypatch, tmp_path, vendor, code, dkms, cause):
    def refuse(*_, io):
        raise AccelError("HostRegister", code, "no")

    monkeypatch.setattr(doorbells, "_AMDGPU_VERSION", tmp_path if dkms else tmp_path / "absent")
    monkeypatch.setattr("os.geteuid", lambda: 0)
    runtime = SimpleNamespace(constants=VENDORS[vendor].values)
    accel = SimpleNamespace(vendor=VENDORS[vendor], runtime=runtime, register=refuse)
    with pytest.raises(SetupError, match=cause):
        doorbells.register_pages(accel, SimpleNamespace(at=int), 4096, 4100, "a drive")
