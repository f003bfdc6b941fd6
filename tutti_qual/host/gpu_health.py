"""A GPU's own account of its health: NVIDIA's through NVML, and amdgpu's from sysfs."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path

from tutti_native.errors import SetupError
from tutti_native.resource import Resource
from tutti_qual.host.machine import read_int, read_text


class Rule(Enum):
    """What it means when a reading rises."""

    FAULT = auto()
    STATE = auto()  # a fault, also if it was raised before the run
    LINK = auto()  # corrected link errors, which are judged as a rate
    NOTE = auto()


RULES = {
    "uncorrected ECC errors": Rule.FAULT,
    "corrected ECC errors": Rule.NOTE,
    "rows remapped for uncorrected errors": Rule.FAULT,
    "rows remapped for corrected errors": Rule.NOTE,
    "row remapping awaits a reset": Rule.STATE,
    "row remapping failed": Rule.STATE,
    "page retirement awaits a reset": Rule.STATE,
    "retired pages": Rule.NOTE,
    "PCIe replays": Rule.LINK,
    "hardware thermal slowdown": Rule.STATE,
    "power brake": Rule.STATE,
    "thermal throttling": Rule.NOTE,
    "ms throttled by heat": Rule.NOTE,
    "lost": Rule.STATE,
}
_ROWS = (
    "rows remapped for corrected errors",
    "rows remapped for uncorrected errors",
    "row remapping awaits a reset",
    "row remapping failed",
)
# NVML's clock event reasons. Being held at the power limit is normal, so it is not among them.
_SLOWDOWNS = {"thermal throttling": 0x20, "hardware thermal slowdown": 0x40, "power brake": 0x80}
_MOST_XIDS = 32  # at one look: a GPU in trouble may never stop


class GpuHealth(Resource):
    source = ""
    hears_xids = False

    def read(self) -> dict[str, int]:
        """Those of RULES that this GPU offers."""
        raise NotImplementedError

    def new_xids(self) -> list[int]:
        return []

    def close(self) -> None:
        pass


class Nvml(GpuHealth):
    source = "NVML"

    def __init__(self, address: str) -> None:
        import pynvml

        self._nvml, self._events = pynvml, None
        try:
            pynvml.nvmlInit()
            self._gpu = pynvml.nvmlDeviceGetHandleByPciBusId(address)
        except pynvml.NVMLError as error:
            self.close()
            raise SetupError(f"NVML cannot reach it ({error})") from None
        with suppress(pynvml.NVMLError):
            self._events = pynvml.nvmlEventSetCreate()
            xids = pynvml.nvmlEventTypeXidCriticalError
            pynvml.nvmlDeviceRegisterEvents(self._gpu, xids, self._events)
            self.hears_xids = True

    def _questions(self) -> Iterator[Callable[[], dict[str, int]]]:
        nvml, gpu = self._nvml, self._gpu

        def ecc(kind: int) -> int:
            return int(nvml.nvmlDeviceGetTotalEccErrors(gpu, kind, nvml.NVML_VOLATILE_ECC))

        def slowdowns() -> dict[str, int]:
            reasons = nvml.nvmlDeviceGetCurrentClocksThrottleReasons(gpu)
            return {name: int(bool(reasons & bit)) for name, bit in _SLOWDOWNS.items()}

        def throttled() -> dict[str, int]:
            times = nvml.nvmlDeviceGetViolationStatus(gpu, nvml.NVML_PERF_POLICY_THERMAL)
            return {"ms throttled by heat": times.violationTime // 10**6}

        yield lambda: {"uncorrected ECC errors": ecc(nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED)}
        yield lambda: {"corrected ECC errors": ecc(nvml.NVML_MEMORY_ERROR_TYPE_CORRECTED)}
        yield lambda: dict(zip(_ROWS, nvml.nvmlDeviceGetRemappedRows(gpu), strict=True))
        yield lambda: {
            "page retirement awaits a reset": nvml.nvmlDeviceGetRetiredPagesPendingStatus(gpu)
        }
        yield lambda: {"PCIe replays": nvml.nvmlDeviceGetPcieReplayCounter(gpu)}
        yield slowdowns
        yield throttled

    def read(self) -> dict[str, int]:
        readings = {}
        for ask in self._questions():
            try:
                readings.update(ask())
            except self._nvml.NVMLError as error:  # most often: this model has no such counter
                if error.value == self._nvml.NVML_ERROR_GPU_IS_LOST:
                    return {"lost": 1}
        return readings

    def new_xids(self) -> list[int]:
        xids: list[int] = []
        with suppress(self._nvml.NVMLError):  # a timeout says that there are no more
            while self.hears_xids and len(xids) < _MOST_XIDS:
                xids.append(self._nvml.nvmlEventSetWait_v2(self._events, 0).eventData)
        return xids

    def close(self) -> None:
        events, self._events, self.hears_xids = self._events, None, False
        with suppress(self._nvml.NVMLError):
            if events:
                self._nvml.nvmlEventSetFree(events)
            self._nvml.nvmlShutdown()


class Amdgpu(GpuHealth):
    source = "amdgpu"

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self) -> dict[str, int]:
        folder, readings = self._folder, {}
        if blocks := "\n".join(read_text(file) or "" for file in folder.glob("ras/*_err_count")):
            # A deferred error is an uncorrected one that nothing has consumed yet.
            for name, keys in (("uncorrected", "ue|de"), ("corrected", "ce")):
                counts = re.findall(rf"^(?:{keys}): (\d+)", blocks, re.M)
                readings[f"{name} ECC errors"] = sum(map(int, counts))
        if (pages := read_text(folder / "ras/gpu_vram_bad_pages")) is not None:
            readings["retired pages"] = len(pages.splitlines())
        if (replays := read_int(folder / "pcie_replay_count")) is not None:
            readings["PCIe replays"] = replays
        for limit in folder.glob("hwmon/*/temp*_crit"):
            now = read_int(limit.with_name(limit.name.replace("crit", "input"))) or 0
            is_hot = 0 < (read_int(limit) or 0) <= now
            readings["thermal throttling"] = max(readings.get("thermal throttling", 0), int(is_hot))
        return readings


def open_health(profile: str, address: str, folder: Path) -> GpuHealth:
    """Raises SetupError, with the reason, where the GPU's health cannot be read."""
    if profile == "cuda":
        return Nvml(address)
    if profile == "hip":
        return Amdgpu(folder)
    raise SetupError(f"the {profile} profile has no known source for it")
