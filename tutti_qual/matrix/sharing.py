"""Drives that slow each other when they all run at once, and what they share."""

from collections.abc import Iterator, Mapping, Sequence

from tutti_native.nvme.metrics import median
from tutti_qual.matrix.findings import Finding, joined, named, sentence, speed, verb
from tutti_qual.matrix.layout import Device, Flow, Hop, Part
from tutti_qual.matrix.trials import Trials, is_full

Group = Sequence[Device]
Rates = Mapping[Device, float]


class Sharing:
    """`together` holds the repeats of a run of every drive, each with the flows that it is to have.

    A group is named only if its members slow each other with nothing else running, and if the host
    as a whole is not the limit: a link of theirs is full, or one of them is faster among as many
    other drives, which also move more in all.
    """

    def __init__(self, trials: Trials, together: Sequence[Mapping[Flow, float]]) -> None:
        self._trials, self._layout, self._share = trials, trials.layout, trials.care.company
        self._flows = {x: [f for f in together[0] if f.drive == x] for x in self._layout.drives}
        self.alone = {drive: max(map(trials.rate, flows)) for drive, flows in self._flows.items()}
        self._repeats = [self._by_drive(rates) for rates in together]
        self._tried: set[frozenset[Device]] = set()

    def findings(self) -> Iterator[Finding]:
        losers = [x for x in self._flows if all(self._loses(x, each) for each in self._repeats)]
        for group in self._groups():
            if len(group) < 2 or not any(drive in losers for drive in group):
                continue
            rates = self._run(group)
            for drive in group:
                if drive in losers and self._loses(drive, rates):
                    for core in self._cores(drive, rates):
                        if finding := self._examine(drive, core):
                            losers = [each for each in losers if each not in finding.devices]
                            yield finding
                            break
        if losers:
            yield self._unexplained(losers)

    def _by_drive(self, rates: Mapping[Flow, float]) -> dict[Device, float]:
        drives = (drive for drive, flows in self._flows.items() if flows[0] in rates)
        return {drive: sum(rates[flow] for flow in self._flows[drive]) for drive in drives}

    def _flows_of(self, group: Group) -> list[Flow]:
        return [flow for drive in group for flow in self._flows[drive]]

    def _run(self, group: Group) -> dict[Device, float]:
        return self._by_drive(self._trials.run(self._flows_of(group)))

    def _loses(self, drive: Device, rates: Rates) -> bool:
        return rates[drive] < self._share * self.alone[drive]

    def _hops(self, drive: Device) -> set[Hop]:
        return {hop for flow in self._flows[drive] for hop in self._layout.routes[flow]}

    def _groups(self) -> list[Group]:
        """The drives on each hop, the fewest first, and last all of them."""
        by_hop: dict[Hop, list[Device]] = {}
        for drive, flows in self._flows.items():
            for hop in self._layout.shared_by(flows):
                by_hop.setdefault(hop, []).append(drive)
        return sorted(dict.fromkeys(map(tuple, [*by_hop.values(), self._flows])), key=len)

    def _cores(self, drive: Device, rates: Rates) -> Iterator[Group]:
        """The parts of a group that might be what slows the drive, the likeliest first."""
        hurt = [each for each in rates if self._loses(each, rates)]
        if len(rates) > 2 and frozenset(rates) not in self._tried:
            near = [each for each in hurt if each == drive or self._slows(each, drive)]
            # If the whole group moves no more than these, they all meet the same limit.
            if len(near) > 1 and self._total(near) < self._share * sum(rates.values()):
                yield near
        yield hurt
        yield list(rates)

    def _slows(self, rival: Device, drive: Device) -> bool:
        return all(self._loses(drive, self._run([drive, rival])) for _ in range(2))

    def _total(self, group: Group) -> float:
        return sum(self._run(group).values())

    def _control(self, drive: Device, core: Group) -> Group:
        """As many drives, this one among them, that have as little in common as can be."""
        chosen = [drive]
        for _ in core[1:]:
            crossed = [hop for each in chosen for hop in self._hops(each)]
            ranks = {
                x: (x in core, sum(map(crossed.count, self._hops(x))), -self.alone[x])
                for x in self._flows
                if x not in chosen
            }
            chosen.append(min(ranks, key=ranks.__getitem__))
        return chosen

    def _examine(self, drive: Device, core: Group) -> Finding | None:
        if len(core) < 2 or frozenset(core) in self._tried:
            return None
        self._tried.add(frozenset(core))
        control, seen = self._control(drive, core), []
        has_control = set(control) != set(core)
        if self._layout.emulated and not has_control:
            return None

        def shows() -> bool:
            seen.append(self._trials.run(self._flows_of(core)))
            rates = self._by_drive(seen[-1])
            if self._full_hops(seen[-1]):
                return rates[drive] < self._share * self._total([drive])
            if not has_control:
                return False
            others = self._run(control)
            compared = (rates[drive], others[drive]), (sum(rates.values()), sum(others.values()))
            return all(here < self._share * there for here, there in compared)

        if not self._trials.confirms(shows):
            return None
        return self._blame({flow: median([each[flow] for each in seen]) for flow in seen[0]})

    def _full_hops(self, rates: Mapping[Flow, float]) -> list[Hop]:
        loads = self._layout.loads(rates)
        return [hop for hop in self._layout.shared_by(rates) if is_full(hop, loads[hop])]

    def _blame(self, flows: Mapping[Flow, float]) -> Finding:
        rates, loads = self._by_drive(flows), self._layout.loads(flows)
        if len(hurt := [drive for drive in rates if self._loses(drive, rates)]) < 2:
            hurt = list(rates)
        share = sum(rates[x] for x in hurt) / sum(self.alone[x] for x in hurt)
        who, gets = named(hurt), f"get {share:.0%} of their speed alone"
        if full := self._full_hops(flows):
            hop = min(full, key=lambda each: each.link.capacity or 0)
            text = f"{who} share {hop.link} and {gets}. They fill it, with {speed(loads[hop])}"
            return Finding("shared", hurt, sentence(text), [hop.link])
        # A link that has carried more in another trial is not what stops them.
        shared, peaks = self._layout.shared_by(flows), self._trials.peaks
        links = [hop.link for hop in shared if self._share * peaks[hop] <= loads[hop]]
        total = speed(sum(rates.values()))
        if links:
            text = (
                f"{who} share {links[0]} and {gets}. They stop at {total} together, and nothing "
                "has been faster over it"
            )
            if others := [each for each in links[1:] if each.part is not Part.MEMORY]:
                text += f", or over {joined(others, 'or')}"
            return Finding("shared", hurt, sentence(text), links[:1])
        gpus = {flow.gpu for flow in flows}
        common = [*filter(None, gpus if len(gpus) == 1 else ()), "a backplane", "a power supply"]
        text = (
            f"{who} slow each other and {gets}. They stop at {total} together, which no link "
            f"explains: look at what else they share, such as {joined(common, 'or')}"
        )
        return Finding("shared", hurt, sentence(text))

    def _unexplained(self, losers: Group) -> Finding:
        got = median([sum(rates[drive] for drive in losers) for rates in self._repeats])
        likely = "the CPUs, the memory or something else that they all use"
        if self._layout.emulated:
            likely = "the CPUs on which they are all emulated"
        text = (
            f"all at once, {named(losers)} {verb(losers, 'gets', 'get')} "
            f"{got / sum(self.alone[drive] for drive in losers):.0%} of "
            f"{verb(losers, 'its', 'their')} speed alone. The figures do not single out a cause; "
            f"it may be {likely}"
        )
        return Finding("unclear", losers, sentence(text))
