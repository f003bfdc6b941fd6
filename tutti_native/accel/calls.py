"""The calls that every profile offers, without the vendor's prefix, and their C types."""

from tutti_native.accel.vendors import Vendor

# Tutti's cuda_like surface.
CONTRACT = {
    "GetDeviceCount": "int *",
    "SetDevice": "int",
    "GetDevice": "int *",
    "DeviceSynchronize": "",
    "GetDeviceProperties": "void *, int",
    "Malloc": "void **, size_t",
    "Free": "void *",
    "MallocHost": "void **, size_t",
    "FreeHost": "void *",
    "HostRegister": "void *, size_t, unsigned",
    "HostUnregister": "void *",
    "PointerGetAttributes": "void *, void *",
    "StreamCreate": "void **",
    "StreamCreateWithFlags": "void **, unsigned",
    "StreamSynchronize": "void *",
    "StreamQuery": "void *",
    "StreamDestroy": "void *",
    "EventCreate": "void **",
    "EventCreateWithFlags": "void **, unsigned",
    "EventRecord": "void *, void *",
    "EventSynchronize": "void *",
    "EventQuery": "void *",
    "EventDestroy": "void *",
    "StreamWaitEvent": "void *, void *, unsigned",
    "Memcpy": "void *, void *, size_t, int",
    "MemcpyAsync": "void *, void *, size_t, int, void *",
    "Memset": "void *, int, size_t",
    "MemsetAsync": "void *, int, size_t, void *",
    "GetErrorString": "int",
    "GetLastError": "",
    "PeekAtLastError": "",
}
DATA_PATH = {
    "EventElapsedTime": "float *, void *, void *",
    "StreamCreateWithPriority": "void **, unsigned, int",
    "DeviceGetStreamPriorityRange": "int *, int *",
    "HostGetDevicePointer": "void **, void *, unsigned",
    "DeviceGetPCIBusId": "char *, int, int",
    "DeviceGetAttribute": "int *, int, int",
    "MemGetInfo": "size_t *, size_t *",
    "GetErrorName": "int",
}
# These are in the driver library, where the vendor has one.
MODULES = {
    "ModuleLoadData": "void **, void *",
    "ModuleUnload": "void *",
    "ModuleGetFunction": "void **, void *, char *",
    "ModuleLaunchKernel": "void *, " + "unsigned, " * 7 + "void *, void **, void **",
}
OPTIONAL = {"FuncGetParamInfo": "void *, size_t, size_t *, size_t *"}
REQUIRED = {**CONTRACT, **DATA_PATH, **MODULES}


def in_driver(vendor: Vendor, call: str) -> bool:
    return bool(vendor.driver_libraries) and (call in MODULES or call in OPTIONAL)


def symbols(vendor: Vendor, call: str) -> tuple[str, ...]:
    """The names under which the vendor may export `call`, best first."""
    prefix = vendor.driver_prefix if in_driver(vendor, call) else vendor.prefix
    return vendor.symbols.get(call, (prefix + call,))


def signature(vendor: Vendor, call: str) -> tuple[str, str]:
    """The C result type and parameter list."""
    parameters = OPTIONAL[call] if call in OPTIONAL else REQUIRED[call]
    if call == "MallocHost" and vendor.pinned_takes_flags:
        parameters += ", unsigned"
    return "char *" if call.startswith("GetError") else "int", parameters
