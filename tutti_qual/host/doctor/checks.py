"""The list of checks, and running them. A new check needs only a line in CHECKS."""

from collections.abc import Collection, Mapping

from tutti_native.errors import SetupError
from tutti_native.extensions import extensions
from tutti_qual.host.doctor import drive, expect, gds, gpu, kernel, module, pcie
from tutti_qual.host.doctor.bearing import Use, result_id
from tutti_qual.host.doctor.finding import Check, Finding, Scope, unknown

STOPPED = "the check stopped"
CHECKS: dict[str, Check] = {
    "privileges": kernel.privileges,
    "bare metal": kernel.bare_metal,
    "expect": expect.bill_of_materials,
    "headers": kernel.headers,
    "module loading": kernel.module_loading,
    "huge pages": kernel.huge_pages,
    "vermagic": module.vermagic,
    "module loaded": module.loaded,
    "module current": module.current,
    "module holders": module.holders,
    "drive": drive.binding,
    "queue cap": drive.queue_cap,
    "IOMMU": pcie.iommu,
    "ACS": pcie.acs,
    "PCIe link": pcie.links,
    "GPU driver": gpu.driver,
    "peer memory": gpu.peer_memory,
    "GDS": gds.preconditions,
}


def lab_checks() -> Mapping[str, Check]:
    """The checks that labs' packages add."""
    added = extensions("doctor")
    for name, check in added.items():
        if not callable(check) or result_id(name) in map(result_id, CHECKS):
            raise SetupError(
                f"the entry point {name} must name a function, and not as one of the doctor's own "
                "checks is named. Correct it in its package."
            )
    return added


def examine(scope: Scope, leave_out: Collection[str] = ()) -> list[tuple[str, Finding]]:
    """Every finding, with the name of its check."""
    findings = []
    if "snvme" not in scope.host.accesses:
        leave_out = (*leave_out, *Use.MODULE.value, *Use.PEER.value, "module holders")
    for name, check in {**CHECKS, **lab_checks()}.items():
        if name in leave_out:
            continue
        try:
            for finding in check(scope):
                findings.append((name, finding))
        except Exception as error:  # one odd file must not hide the other findings, or stop a run
            reason = f"{type(error).__name__}: {error}".rstrip(".")
            findings.append((name, unknown(f"{STOPPED}: {reason}", "check it by hand")))
    return findings


def title(name: str, finding: Finding) -> str:
    return f"{name} {finding.subject}".rstrip()
