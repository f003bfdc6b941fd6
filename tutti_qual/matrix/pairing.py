"""Which drives should serve which GPUs."""

from collections.abc import Mapping, Sequence

from tutti_qual.matrix.layout import Device, Flow
from tutti_qual.matrix.trials import Trials

Costs = Mapping[tuple[Device, Device], int]


def best_pairing(trials: Trials) -> list[Flow]:
    """Every drive and every GPU gets a partner, and the more numerous are spread evenly."""
    layout = trials.layout
    costs = {}
    for drive in layout.drives:
        rates = {gpu: trials.rate(Flow(drive, gpu)) for gpu in layout.gpus}
        # Among figures that only noise sets apart, the shorter route wins.
        enough = max(rates.values()) * trials.care.company
        for gpu, rate in rates.items():
            lost = round(1000 * max(0, 1 - rate / enough))
            costs[drive, gpu] = costs[gpu, drive] = lost + _links_apart(trials, drive, gpu)
    many, few = sorted((layout.drives, layout.gpus), key=len, reverse=True)
    chosen = [set(each) for each in spread_evenly(many, few, costs).items()]
    return [pair for pair in layout.pairs if set(pair) in chosen]


def _links_apart(trials: Trials, drive: Device, gpu: Device) -> int:
    ends = [{link for chain in trials.layout.chains[x] for link in chain} for x in (drive, gpu)]
    return len(ends[0] ^ ends[1])


def spread_evenly(
    items: Sequence[Device], places: Sequence[Device], costs: Costs
) -> dict[Device, Device]:
    """The cheapest way to give each item a place, no place having two more than another."""
    placed: dict[Device, Device] = {}
    for item in items:
        # For each place, the cheapest chain of moves that leaves it with one item more.
        chains = {place: (costs[item, place], {item: place}) for place in places}
        for _ in places:
            for moved, source in placed.items():
                for place in places:
                    cost = chains[source][0] + costs[moved, place] - costs[moved, source]
                    if cost < chains[place][0]:
                        chains[place] = cost, {**chains[source][1], moved: place}
        held = list(placed.values())
        placed |= chains[min(places, key=lambda place: (held.count(place), chains[place][0]))][1]
    return placed
