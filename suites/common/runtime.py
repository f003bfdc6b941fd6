"""The runtime contract.

A failure is any code but success: the vendors agree on little more.
"""

import mmap
import struct

import pytest

from tutti_native.accel import Event, Stream, calls, ffi, pointer
from tutti_native.accel.accelerator import STRUCT_BYTES
from tutti_native.accel.runtime import address_of, text_of

NULL = ffi.NULL
NUMBERS = struct.pack("<256i", *(7 * index - 500 for index in range(256)))
ALLOCATORS = [("Malloc", "Free"), ("MallocHost", "FreeHost")]


def constant(accel, name):
    return accel.runtime.constants[name]


def get_int(accel, call):
    value = ffi.new("int *", -1)
    accel.call(call, value)
    return value[0]


def pointer_attribute(accel, address, field):
    attributes = ffi.new("char[]", STRUCT_BYTES)
    accel.call("PointerGetAttributes", attributes, pointer(address))
    offset = constant(accel, f"attributes.{field}")
    return struct.unpack_from("<i", ffi.buffer(attributes), offset)[0]


def refused(accel, call, *arguments):
    code = accel.status(call, *arguments)
    accel.status("GetLastError")
    return code != 0


class RuntimeContract:
    def test_every_call_is_exported(self, accel):
        assert [call for call in calls.REQUIRED if not accel.runtime.symbol(call)] == []

    def test_device_is_counted_and_selected(self, accel):
        assert get_int(accel, "GetDeviceCount") > accel.index
        accel.call("SetDevice", accel.index)
        assert get_int(accel, "GetDevice") == accel.index

    def test_device_synchronize_finishes_queued_work(self, accel):
        stream, buffer, landing = accel.stream(), accel.upload(NUMBERS), accel.pinned(len(NUMBERS))
        stream.copy(landing, buffer)
        accel.call("DeviceSynchronize")
        assert landing.read() == NUMBERS

    def test_properties_name_the_device(self, accel):
        assert accel.name.strip()
        assert accel.name.isprintable()

    def test_properties_refuse_a_bad_index_and_null(self, accel):
        assert refused(accel, "GetDeviceProperties", ffi.new("char[]", STRUCT_BYTES), -1)
        assert refused(accel, "GetDeviceProperties", NULL, accel.index)

    def test_attributes_describe_a_device(self, accel):
        warp, threads = accel.attribute("WarpSize"), accel.attribute("MaxThreadsPerBlock")
        assert warp.bit_count() == 1
        assert threads >= warp > 1
        assert threads % warp == 0
        assert accel.attribute("MultiProcessorCount") >= 1
        assert accel.free_bytes() > 0

    def test_gpu_has_a_pci_address(self, accel):
        assert (accel.bdf is None) == (accel.vendor.pci_vendor is None)

    @pytest.mark.parametrize(("allocate", "free"), ALLOCATORS)
    def test_allocations_are_distinct_and_can_be_freed(self, accel, allocate, free):
        first, second = (accel.create(allocate, 1024) for _ in range(2))
        assert NULL not in (first, second)
        assert abs(address_of(first) - address_of(second)) >= 1024
        accel.call(free, first)
        accel.call(free, second)

    @pytest.mark.parametrize("allocate", dict(ALLOCATORS))
    def test_allocation_refuses_a_null_result(self, accel, allocate):
        assert refused(accel, allocate, NULL, 1024)

    def test_heap_registers_or_says_not_supported(self, accel):
        heap = ffi.new("char[]", 1024)
        code = accel.status("HostRegister", heap, 1024, 0)
        assert code in (0, constant(accel, "ErrorNotSupported"))
        if code == 0:
            accel.call("HostUnregister", heap)

    def test_registered_memory_has_a_device_address(self, accel):
        pages = ffi.from_buffer(mmap.mmap(-1, mmap.PAGESIZE))
        with accel.register(address_of(pages), len(NUMBERS)) as mapped:
            accel.copy_now(mapped.address, accel.upload(NUMBERS).address, len(NUMBERS))
        assert ffi.buffer(pages, len(NUMBERS))[:] == NUMBERS

    def test_pointer_attributes_tell_device_from_pinned_memory(self, accel):
        device, pinned = accel.malloc(1024).address, accel.pinned(1024).host_address
        assert pointer_attribute(accel, device, "device") == accel.index
        assert pointer_attribute(accel, device, "type") == constant(accel, "MemoryTypeDevice")
        assert pointer_attribute(accel, pinned, "type") == constant(accel, "MemoryTypeHost")
        assert refused(accel, "PointerGetAttributes", NULL, pointer(device))

    @pytest.mark.parametrize("form", ["plain", "non-blocking", "least", "greatest"])
    def test_stream_is_created_synchronized_and_destroyed(self, accel, form):
        flags = constant(accel, "StreamNonBlocking")
        least, greatest = accel.priority_range()
        assert greatest <= least
        stream = accel.create(
            *{
                "plain": ["StreamCreate"],
                "non-blocking": ["StreamCreateWithFlags", flags],
                "least": ["StreamCreateWithPriority", flags, least],
                "greatest": ["StreamCreateWithPriority", flags, greatest],
            }[form]
        )
        assert stream != NULL
        with Stream(accel, stream):
            assert accel.status("StreamQuery", stream) in (0, constant(accel, "ErrorNotReady"))
            accel.call("StreamSynchronize", stream)
            accel.call("StreamQuery", stream)

    @pytest.mark.parametrize("form", ["plain", "no-timing"])
    def test_event_is_recorded_awaited_and_destroyed(self, accel, form):
        untimed = ["EventCreateWithFlags", constant(accel, "EventDisableTiming")]
        event = accel.create(*(["EventCreate"] if form == "plain" else untimed))
        assert event != NULL
        with Event(accel, event):
            accel.call("EventRecord", event, accel.stream().handle)
            accel.call("EventSynchronize", event)
            accel.call("EventQuery", event)
            accel.call("StreamWaitEvent", accel.stream().handle, event, 0)

    @pytest.mark.parametrize("call", ["StreamCreate", "EventCreate"])
    def test_creation_refuses_a_null_result(self, accel, call):
        assert refused(accel, call, NULL)

    def test_numbers_survive_an_asynchronous_round_trip(self, accel):
        size, stream = len(NUMBERS), accel.stream()
        source, device, landing = accel.pinned(size), accel.malloc(size), accel.pinned(size)
        source.write(NUMBERS)
        for to, origin, kind in [
            (device.address, source.host_address, "MemcpyHostToDevice"),
            (landing.host_address, device.address, "MemcpyDeviceToHost"),
        ]:
            ends = pointer(to), pointer(origin)
            accel.call("MemcpyAsync", *ends, size, constant(accel, kind), stream.handle)
        accel.call("StreamSynchronize", stream.handle)
        assert landing.read() == NUMBERS

    def test_device_to_device_copy_moves_exactly_its_length(self, accel):
        source, to, landing = accel.malloc(1024), accel.zeros(1024), ffi.new("char[]", 1024)
        here, there = pointer(source.address), pointer(to.address)
        numbers = ffi.from_buffer(NUMBERS)
        accel.call("Memcpy", here, numbers, 1024, constant(accel, "MemcpyHostToDevice"))
        accel.call("Memcpy", there, here, 256, constant(accel, "MemcpyDeviceToDevice"))
        accel.call("Memcpy", landing, there, 1024, constant(accel, "MemcpyDeviceToHost"))
        assert ffi.buffer(landing)[:] == NUMBERS[:256] + bytes(768)

    def test_copies_refuse_null(self, accel):
        device, stream = pointer(accel.malloc(64).address), accel.stream().handle
        kind = constant(accel, "MemcpyDeviceToDevice")
        for ends in [(NULL, device), (device, NULL)]:
            assert refused(accel, "Memcpy", *ends, 64, kind)
            assert refused(accel, "MemcpyAsync", *ends, 64, kind, stream)

    def test_memset_sets_exactly_its_length(self, accel):
        buffer = accel.zeros(256)
        accel.call("Memset", pointer(buffer.address), 0x5A, 128)
        accel.call("DeviceSynchronize")
        assert buffer.read() == b"\x5a" * 128 + bytes(128)

    def test_asynchronous_memset_precedes_a_copy_on_its_stream(self, accel):
        stream, buffer, landing = accel.stream(), accel.zeros(1 << 20), accel.pinned(1 << 20)
        stream.fill(buffer, 0xC3)
        stream.copy(landing, buffer)
        stream.synchronize()
        assert set(landing.read()) == {0xC3}

    def test_memsets_refuse_null(self, accel):
        assert refused(accel, "Memset", NULL, 0, 64)
        assert refused(accel, "MemsetAsync", NULL, 0, 64, accel.stream().handle)

    @pytest.mark.parametrize("call", ["GetErrorString", "GetErrorName"])
    def test_errors_have_texts(self, accel, call):
        codes = 0, constant(accel, "ErrorInvalidValue")
        texts = [text_of(accel.runtime.function(call)(code)) for code in codes]
        assert all(texts)
        assert texts[0] != texts[1]

    def test_last_error_is_success_once_cleared(self, accel):
        assert accel.status("Malloc", NULL, 64) != 0
        peeked = accel.status("PeekAtLastError")
        assert accel.status("GetLastError") == peeked
        assert (accel.status("PeekAtLastError"), accel.status("GetLastError")) == (0, 0)
