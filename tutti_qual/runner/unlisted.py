"""The drives and GPUs that a level must cover on a host whose entry lists none."""

import argparse
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from tutti_native.pci import Bdf
from tutti_qual.inventory.model import Gpu, Target
from tutti_qual.reports.claims import levels
from tutti_qual.reports.provenance import Hardware
from tutti_qual.runner import answers
from tutti_qual.runner.queries import Asker
from tutti_qual.site import Site


def lists_too_little(site: Site) -> bool:
    covers_devices = any("drive" in levels()[name].subjects for name in site.levels)
    return covers_devices and not site.host.vm and not (site.host.targets and site.host.gpus)


def with_found_devices(
    sites: Sequence[Site],
    given: argparse.Namespace,
    known: Mapping[str, Hardware],
    done: Collection[str],
) -> tuple[list[Site], dict[str, str]]:
    """The sites with their devices, and why any host could not say what it has.

    `known` is what an earlier run found. Hosts that are `done` are not asked again.
    """
    asked = [x.entry or x.host for x in sites if lists_too_little(x) and x.host.name not in done]
    replies = Asker(given.ssh_config, given.max_hosts, as_root=False).ask(asked, answers.devices)
    filled = []
    for site in sites:
        has = known.get(site.host.name, Hardware())
        if found := replies.values.get(site.host.name):
            has |= Hardware(tuple(found["drives"]), tuple(range(found["gpus"])))
        filled.append(_filled(site, has) if lists_too_little(site) else site)
    indexes = {*sites[0].gpu_indexes, *(gpu.index for site in filled for gpu in site.host.gpus)}
    return [replace(site, gpu_indexes=tuple(sorted(indexes))) for site in filled], replies.errors


def _filled(site: Site, has: Hardware) -> Site:
    host = site.host
    if not host.gpus and len(has.gpus) > 1:  # a run tries the first GPU in any case
        host = replace(host, gpus=tuple(Gpu(index, site.accel) for index in has.gpus))
    if host.targets:
        return replace(site, host=host)
    targets = tuple(Target(Bdf.parse(drive)) for drive in has.drives)
    return replace(site, host=replace(host, targets=targets), targets_found=True)
