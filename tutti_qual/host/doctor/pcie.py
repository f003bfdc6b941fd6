"""What lies between a drive and a GPU: the IOMMU, ACS and the links."""

import os
from collections.abc import Iterator

from tutti_qual.host.doctor.finding import (
    Finding,
    Scope,
    ok,
    problem,
    silent,
    unknown,
    warning,
)
from tutti_qual.host.fabric import ACS_REDIRECTS, Function, Link
from tutti_qual.host.machine import read_text
from tutti_qual.host.topology import Distance, Route, route


def iommu(scope: Scope) -> Iterator[Finding]:
    for device in scope.drives + scope.fabric.gpus:
        mode = read_text(device.path / "iommu_group/type")
        if not os.path.lexists(device.path / "iommu_group"):
            yield ok("off: the device is in no IOMMU group", device)
        elif mode == "identity":
            yield ok("passthrough", device)
        elif mode in ("DMA", "DMA-FQ") and os.uname().machine == "aarch64":
            yield warning(
                f"translating ({mode}): NVIDIA advises that on Grace, but Tutti needs passthrough",
                "for Tutti, boot with iommu.passthrough=1",
                device,
            )
        elif mode in ("DMA", "DMA-FQ"):
            yield problem(
                f"translating ({mode}); Tutti uses one bus address for all drives, which holds "
                "only without translation",
                "boot with iommu=pt, or with the IOMMU off",
                device,
            )
        else:
            yield unknown(
                f"its IOMMU group's type is {mode or 'unreadable'}",
                "look for `Default domain type` in `dmesg`; Tutti needs Passthrough",
                device,
            )


def acs(scope: Scope) -> Iterator[Finding]:
    """One finding for each bridge that needs attention, however many routes cross it."""
    crossed: dict[Function, bool] = {}  # whether it is on a route that could stay in a switch
    for drive in scope.drives:
        for gpu in scope.fabric.gpus:
            found = route(scope.fabric, drive, gpu)
            for bridge in found.bridges:
                crossed[bridge] = crossed.get(bridge, False) or found.distance is Distance.SWITCH
    findings = [_acs(bridge, in_switch) for bridge, in_switch in crossed.items()]
    yield from filter(None, findings)
    if scope.drives and scope.fabric.gpus and not any(findings):
        drives = ", ".join(map(str, scope.drives))
        yield ok("no bridge on the way to a GPU redirects", drives if scope.host.targets else "")


def acs_on(way: Route) -> list[Finding]:
    """What `acs` finds on one route."""
    findings = (_acs(bridge, way.distance is Distance.SWITCH) for bridge in way.bridges)
    return list(filter(None, findings))


def _acs(bridge: Function, in_switch: bool) -> Finding | None:
    control = bridge.acs_control
    if control is None:
        return unknown("its extended configuration space cannot be read", "run as root", bridge)
    if not control & ACS_REDIRECTS:
        return None
    cure = (
        f"turn ACS off in the firmware, or boot with pci=disable_acs_redir={bridge}; "
        "either weakens the isolation between devices"
    )
    text = f"it redirects peer traffic to the root complex (control {control:#06x})"
    if in_switch:
        return problem(f"{text}, between a drive and a GPU on one switch", cure, bridge)
    return warning(f"{text}, which these routes cross in any case", cure, bridge)


def links(scope: Scope) -> Iterator[Finding]:
    lower_ends: dict[Function, bool] = {}  # whether only GPUs are below it
    for device in scope.drives + scope.fabric.gpus:
        for end in device.link_ends:
            lower_ends.setdefault(end, not device.is_drive)
    for end, may_idle in lower_ends.items():
        yield _link(end, may_idle)


def _link(end: Function, may_idle: bool) -> Finding:
    now, best = end.link("current"), end.link("max")
    if end.is_silent:
        return silent(end)
    if now is None or best is None:
        return unknown("it reports no link speed or width", f"see `lspci -vv -s {end}`", end)
    if now.speed >= best.speed and now.width >= best.width:
        return ok(f"{now}, its full capability", end)
    text = f"trained at {now}, below its capability of {best}"
    port = end.bridges[-1].link("max") if end.bridges else None
    shared = Link(min(best.speed, port.speed), min(best.width, port.width)) if port else best
    if now.speed >= shared.speed and now.width >= shared.width:
        return warning(f"{text}; the port above it offers {port}", "use a faster slot", end)
    if may_idle and now.width >= shared.width:
        return warning(f"{text}; an idle GPU slows its link", "look again under load", end)
    return problem(
        text, "reseat the device, and check its riser, cable and the firmware's slot settings", end
    )
