"""This host's GPUs as their runtimes see them."""

import os
from typing import TYPE_CHECKING, NamedTuple

from tutti_native.errors import SetupError
from tutti_qual.errors import NotApplicableError
from tutti_qual.host.fabric import Fabric
from tutti_qual.host.machine import Machine
from tutti_qual.host.standin_runtime import PROFILE, standin_vendor
from tutti_qual.site import Site

if TYPE_CHECKING:
    from tutti_native.accel import Runtime
    from tutti_native.accel.detect import Probe


class UnusableGpuError(SetupError):
    """The GPU, or its driver, is there, and its runtime cannot use it."""


class Place(NamedTuple):
    profile: str
    address: str | None


def _on_the_buses(profile: str) -> list[str]:
    """The vendor's GPUs, unless the user has chosen which of them its runtime may see."""
    if f"{profile.upper()}_VISIBLE_DEVICES" in os.environ:
        return []
    try:
        gpus = Fabric.scan(Machine()).gpus
    except SetupError:
        return []
    return [str(gpu) for gpu in gpus if gpu.gpu_kind and gpu.gpu_kind.profile == profile]


class Gpus:
    """Finds this host's GPUs, probing and loading each vendor's runtime at most once."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self._probes: dict[str, Probe] = {}
        self._runtimes: dict[str, Runtime] = {}

    def runtime(self, name: str) -> "Runtime":
        from tutti_native.accel import VENDORS, Runtime

        if name not in self._runtimes:
            self._runtimes[name] = Runtime(standin_vendor() if name == PROFILE else VENDORS[name])
        return self._runtimes[name]

    def _probe(self, name: str) -> "Probe":
        from tutti_native.accel.detect import probe
        from tutti_native.accel.vendors import vendor_named

        if name not in self._probes:
            self._probes[name] = probe(vendor_named(name))
        return self._probes[name]

    @property
    def indexes(self) -> list[int]:
        """Those that tests may use: the listed ones, else a VM's stand-ins, else the first."""
        host = self.site.host
        count = 1 if not host.vm else 0 if host.vm.lockdown else host.vm.gpus
        return sorted(gpu.index for gpu in host.gpus) or [*range(count)]

    def profile_of(self, index: int) -> str:
        return self.place_of(index).profile

    def place_of(self, index: int) -> Place:
        """Without GPU `index`, the test does not apply, unless something shows or expects one."""
        from tutti_native.accel import VENDORS, Accelerator

        listed = {gpu.index: gpu.vendor for gpu in self.site.host.gpus}
        if index not in self.indexes:
            raise NotApplicableError(f"{self.site.host.name} does not list GPU {index}")
        chosen = self.site.accel or listed.get(index)
        if self.site.in_vm and not (chosen or listed):
            return Place(PROFILE, str(Accelerator(self.runtime(PROFILE), index).bdf))
        answers = []
        for name in [chosen] if chosen else [name for name in VENDORS if name != "host"]:
            answers.append(self._probe(name))
            for device in answers[-1].devices:
                if device.index == index:
                    return Place(name, device.bdf)
        reasons, is_unusable = "", False
        for answer in answers:
            reasons += (
                f"\n  {answer.vendor}: {answer.problem or f'sees only {len(answer.devices)}'}"
            )
            fitted = _on_the_buses(answer.vendor)
            if len(fitted) > len(answer.devices):
                reasons += f" (the PCI buses have {', '.join(fitted)})"
            is_unusable |= answer.broken or len(fitted) > len(answer.devices)
        if not listed and not chosen and not is_unusable:
            raise NotApplicableError(
                "no GPU was found; --gpu N requires one, and says what each vendor saw"
            )
        raise (UnusableGpuError if is_unusable else SetupError)(
            f"GPU {index} cannot be used. Check its driver, and --gpu, --accel or `gpus:`.{reasons}"
        )
