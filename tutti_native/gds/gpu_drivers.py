"""What the direct path needs of NVIDIA's and AMD's kernel drivers."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from tutti_native.gds.precondition import Precondition, read

_STATIC_BAR1, _UNCACHED = "RMForceStaticBar1", "RmForceDisableIomapWC"
_REGISTRY_CURE = f'load nvidia with NVreg_RegistryDwords="{_STATIC_BAR1}=1;{_UNCACHED}=1;"'
# Instinct MI200, MI300X, MI308X, MI325X, MI300X HF, MI350X and MI355X.
_AMD_VIRTUAL_IDS = (0x7410, 0x74B5, 0x74B6, 0x74B9, 0x74BD, 0x75B0, 0x75B3)
_KFD_DIRECT_STORAGE = 0x40


def _functions_of(root: Path, driver: str) -> list[Path]:
    functions = sorted(root.glob("sys/bus/pci/devices/*"))
    return [each for each in functions if (each / "driver").resolve().name == driver]


def nvidia_fs(root: Path, storage_modules: Collection[str]) -> Precondition:
    if not (root / "sys/module/nvidia_fs").is_dir():
        cure = "load nvidia_fs, or set up P2PDMA"
        return Precondition("nvidia-fs", False, "the module is not loaded", cure)
    listing = read(root / "proc/driver/nvidia-fs/modules")
    registered = re.findall(r"^\w+", listing or "", re.M)
    if listing is not None and (missing := sorted(set(storage_modules) - set(registered))):
        return Precondition(
            "nvidia-fs",
            False,
            f"the module is loaded, but the {' and '.join(missing)} driver is not registered with "
            "it in /proc/driver/nvidia-fs/modules",
            "install that driver as patched for nvidia-fs (DOCA or MLNX_OFED have NVMe's), and "
            "rebuild the initramfs; or set up P2PDMA",
        )
    return Precondition("nvidia-fs", True, "the module is loaded")


def _gpus_without(root: Path, key: str) -> str:
    """The GPUs for which the driver's registry leaves `key` unset or 0. Only x86 needs any."""
    parameters = read(root / "proc/driver/nvidia/params")
    if parameters is None or os.uname().machine != "x86_64":
        return ""
    lists = dict(re.findall(r'^(RegistryDwords\w*): "(.*)"', parameters.replace("=0x", "="), re.M))
    sections = re.split("(?i)pci=", lists.get("RegistryDwordsPerDevice", ""))[1:]
    lacking = []
    for gpu in _functions_of(root, "nvidia"):
        own = (each for each in sections if gpu.name.endswith(each.partition(";")[0].lower()))
        settings = ";".join([lists.get("RegistryDwords", ""), *own])
        values = re.findall(rf"(?i)\b{key}\s*=\s*(\d+)", settings)
        if not values or not int(values[-1]):
            lacking.append(gpu.name)
    return ", ".join(lacking)


def static_bar1(root: Path) -> Precondition | None:
    if gpus := _gpus_without(root, _STATIC_BAR1):
        text = f"the NVIDIA driver was loaded without static BAR1 ({_STATIC_BAR1}) for {gpus}"
        return Precondition("P2PDMA", False, text, _REGISTRY_CURE)
    return None


def uncached_bar1(root: Path) -> Iterator[Precondition]:
    if gpus := _gpus_without(root, _UNCACHED):
        text = f"the NVIDIA driver was loaded without {_UNCACHED} for {gpus}"
        yield Precondition("BAR1 mapping", False, text, _REGISTRY_CURE, is_certain=False)


def amd_functions(root: Path, has_file_io: bool) -> Iterator[Precondition]:
    """The AMD GPUs that have no direct path. In a guest, no link leads to a physical function."""
    incapable = set()
    for file in root.glob("sys/class/kfd/kfd/topology/nodes/*/properties"):
        node = {key: int(n) for key, n in re.findall(r"^(\w+) (\d+)$", read(file) or "", re.M)}
        if node.get("simd_count") and not node.get("capability", 0) & _KFD_DIRECT_STORAGE:
            incapable.add(node.get("device_id"))
    for gpu in _functions_of(root, "amdgpu"):
        name, device = f"GPU {gpu.name}", int(read(gpu / "device") or "0", 16)
        named_so = "VF" in (read(gpu / "product_name") or "").split()
        if named_so or device in _AMD_VIRTUAL_IDS or (gpu / "physfn").exists():
            text = "it is an SR-IOV virtual function, on which hipFile has no direct path"
            yield Precondition(name, False, text, "pass the whole GPU through, or use bare metal")
        elif has_file_io and device in incapable:
            text = "its KFD capability bit for direct storage is clear, as on a virtual function"
            cure = "run `ais-check`; older drivers never set this bit"
            yield Precondition(name, False, text, cure, is_certain=False)
