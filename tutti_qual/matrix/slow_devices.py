"""Drives and GPUs that are slower by themselves than others of their model."""

from collections.abc import Iterator, Mapping, Sequence

from tutti_native.nvme.metrics import median
from tutti_qual.matrix.findings import Finding, named, sentence, speed, verb
from tutti_qual.matrix.layout import Device, Flow, Hop, Part
from tutti_qual.matrix.trials import Trials, is_full, upper_quartile


def slow_devices(trials: Trials) -> Iterator[Finding]:
    layout = trials.layout
    drives = {drive: Flow(drive, None) for drive in layout.drives}
    gpus = {gpu: Flow(None, gpu) for gpu in layout.gpus}
    for flows in (drives, gpus):
        for model in dict.fromkeys(device.model for device in flows if device.model):
            like = {device: flow for device, flow in flows.items() if device.model == model}
            yield from _among(trials, like)


def _among(trials: Trials, like: Mapping[Device, Flow]) -> Iterator[Finding]:
    share, rates = trials.care.device, {flow: trials.rate(flow) for flow in like.values()}
    usual = _usual(list(rates.values()), share)
    control = next(flow for flow, rate in rates.items() if rate == usual)
    suspects = [flow for flow, rate in rates.items() if rate < share * usual]
    slow = [flow for flow in suspects if trials.confirms_slower(flow, control, share)]
    by_cause: dict[Hop | None, list[Device]] = {}
    for device, flow in like.items():
        if flow in slow:
            by_cause.setdefault(_cause(trials, flow, slow, control), []).append(device)
    for hop, devices in by_cause.items():
        rate, usual = median([trials.rate(like[each]) for each in devices]), trials.rate(control)
        does = ("copies", "copy") if devices[0].noun == "GPU" else ("reads", "read")
        text = (
            f"{named(devices)} {verb(devices, *does)} at {speed(rate)} alone, {rate / usual:.0%} "
            f"of the {speed(usual)} of {verb(devices, 'its', 'their')} like"
        )
        own = [chain[-1] for each in devices for chain in trials.layout.chains[each]]
        said = f"{sentence(text)} {sentence(_advice(devices, hop, rate))}"
        yield Finding("device", devices, said, [hop.link] if hop else own, fault=True)


def _usual(rates: Sequence[float], share: float) -> float:
    """Noise only lowers a figure, so one device that is far ahead shows what all should do."""
    usual = upper_quartile(rates)
    return max(rates) if usual < share * max(rates) else usual


def _cause(trials: Trials, flow: Flow, slow: Sequence[Flow], control: Flow) -> Hop | None:
    """A link that the flow fills, or a switch behind which several are slow and none is not."""
    routes, rate = trials.layout.routes, trials.rate(flow)
    own = [hop for hop in routes[flow] if hop not in routes[control]]
    if full := [hop for hop in own if is_full(hop, rate * routes[flow][hop])]:
        return min(full, key=lambda hop: hop.link.capacity or 0)
    for hop in own:
        is_common = hop.link.part is Part.SWITCH and sum(hop in routes[x] for x in slow) > 1
        if is_common and trials.care.device * trials.peaks[hop] < rate:
            return hop
    return None


def _advice(devices: Sequence[Device], hop: Hop | None, rate: float) -> str:
    if hop and is_full(hop, rate):
        return f"that fills {hop.link}: reseat it, and check its slot and cable"
    if hop:
        return f"nothing has been faster over {hop.link}, so look there first"
    return f"swap {verb(devices, 'it', 'one')} with another, to tell the device from its slot"
