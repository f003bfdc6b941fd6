"""Pairs that are slower than their drive and their GPU allow, and what they have in common."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tutti_native.nvme.metrics import median
from tutti_qual.matrix.findings import Finding, joined, sentence, speed, verb
from tutti_qual.matrix.layout import Device, Flow, Hop, Link, Part
from tutti_qual.matrix.trials import Trials, is_full, upper_quartile

_MOST_CONTRADICTED = 0.2  # faster flows over a suspect, for each slow one that it would explain
_MOST_STRAYS = 4  # that are looked into, of the pairs that nothing explains


class _Suspect(NamedTuple):
    """Something that the `flows` have in common."""

    words: str
    flows: set[Flow]
    link: Link | None = None
    device: Device | None = None


def ends_allow(trials: Trials, pair: Flow) -> float:
    return min(trials.rate(Flow(pair.drive, None)), trials.rate(Flow(None, pair.gpu)))


class SlowPairs:
    def __init__(self, trials: Trials) -> None:
        self._trials, self._layout, self._share = trials, trials.layout, trials.care.route
        self._best = max(self._layout.pairs, key=trials.rate)
        # What holds back even the best pair is the path's own cost, and no fault of a route.
        ceiling = trials.rate(self._best)
        self._due = {pair: min(ends_allow(trials, pair), ceiling) for pair in self._layout.pairs}
        self._slow = [pair for pair in self._due if self._got(pair) < self._share]

    def _got(self, pair: Flow) -> float:
        return self._trials.rate(pair) / self._due[pair]

    def findings(self) -> Iterator[Finding]:
        yield from self._of_the_path()
        left, suspects = list(self._slow), list(self._suspects())
        while left:
            covers = [self._explained(suspect, left) for suspect in suspects]
            if not (most := max(covers, key=len)):
                break
            left = [pair for pair in left if pair not in most]
            if self._confirms(sorted(most, key=self._got)[len(most) // 2]):
                tied = [each for each, cover in zip(suspects, covers, strict=True) if cover == most]
                yield self._blame(most, tied)
        worst = sorted(left, key=self._got)[:_MOST_STRAYS]
        if strays := [pair for pair in worst if self._confirms(pair)]:
            more = f", as do {len(left) - len(worst)} more pairs" * (len(left) > len(worst))
            text = f"{self._shortfall(strays)}{more}. The figures do not single out a cause"
            yield Finding("unclear", _ends(strays), sentence(text))

    def _of_the_path(self) -> Iterator[Finding]:
        trials, best = self._trials, self._best
        allowed = ends_allow(trials, best)
        if self._layout.emulated or trials.rate(best) >= self._share * allowed:
            return
        control = min(Flow(best.drive, None), Flow(None, best.gpu), key=trials.rate)
        if trials.confirms_slower(best, control, self._share):
            text = (
                f"even the best pair moves only {speed(trials.rate(best))}, "
                f"{trials.rate(best) / allowed:.0%} of what its drive and GPU manage apart, "
                "so the limit is something that every pair has in common"
            )
            yield Finding("path", (), sentence(text))

    def _confirms(self, pair: Flow) -> bool:
        share = self._share * self._due[pair] / self._trials.rate(self._best)
        return self._trials.confirms_slower(pair, self._best, share)

    def _suspects(self) -> Iterator[_Suspect]:
        routes, pairs = self._layout.routes, self._layout.pairs
        for link in self._layout.links:
            ways = [{x for x in routes if Hop(link, up) in routes[x]} for up in (True, False)]
            for flows in (*ways, ways[0] | ways[1]):
                yield _Suspect(f"cross {link}", flows, link)
        for device in (*self._layout.gpus, *self._layout.drives):
            yield _Suspect(f"involve {device}", {x for x in pairs if device in x}, device=device)
        if not self._layout.staged:
            by_cpu = {pair for pair in pairs if not self._turns_at_a_switch(pair)}
            yield _Suspect("go peer to peer through a CPU", by_cpu)

    def _turns_at_a_switch(self, pair: Flow) -> bool:
        tops = (hop.link.parent for hop in self._layout.routes[pair])
        return not any(top and top.part is Part.ROOT_COMPLEX for top in tops)

    def _explained(self, suspect: _Suspect, left: Sequence[Flow]) -> list[Flow]:
        """The slow pairs that it would account for, unless others pass it much faster."""
        rate, slow = self._trials.rate, [pair for pair in left if pair in suspect.flows]
        if not slow:
            return []
        level = upper_quartile([rate(pair) for pair in slow])
        faster = sum(self._share * rate(flow) > level for flow in suspect.flows.difference(slow))
        if faster > _MOST_CONTRADICTED * len(slow):
            return []
        # One that is far worse than the rest has another cause too.
        usual = upper_quartile([self._got(pair) for pair in slow])
        return [x for x in slow if self._got(x) >= self._share * usual or rate(x) >= level]

    def _blame(self, pairs: Sequence[Flow], tied: Sequence[_Suspect]) -> Finding:
        rate = median([self._trials.rate(pair) for pair in pairs])
        tied = [x for x in tied if x.link and is_full(Hop(x.link, True), rate)] or tied
        # Whatever goes to another socket also leaves a root complex, and passes through a CPU.
        if any(each.link and each.link.part is Part.OTHER_SOCKET for each in tied):
            tied = [x for x in tied if x.device or (x.link and x.link.part is Part.OTHER_SOCKET)]
        own = {chain[-1] for x in tied if x.device for chain in self._layout.chains[x.device]}
        tied = [each for each in tied if each.link not in own]
        causes = list(dict.fromkeys(each.words for each in tied))
        links = list(dict.fromkeys(each.link for each in tied if each.link))
        if len(causes) > 1:
            text = (
                f"{self._shortfall(pairs)}. The figures do not single out a cause: "
                f"such transfers {joined(causes)}"
            )
            return Finding("unclear", _ends(pairs), sentence(text), links)
        text = sentence(f"transfers that {causes[0]} are slow: {self._shortfall(pairs)}")
        if device := tied[0].device:
            sound = (end for pair in self._due if pair not in self._slow for end in pair if end)
            fault = any(device.model and each.model == device.model for each in sound)
            return Finding("route", [device], text, fault=fault)
        return Finding("route", (), text, links)

    def _shortfall(self, pairs: Sequence[Flow]) -> str:
        who = f"{len(pairs)} pairs"
        if len(pairs) <= 2:
            who = joined(f"{pair.drive} into {pair.gpu}" for pair in pairs)
        rate = median([self._trials.rate(pair) for pair in pairs])
        share = median([self._trials.rate(x) / ends_allow(self._trials, x) for x in pairs])
        return (
            f"{who} {verb(pairs, 'moves', 'move')} {speed(rate)}, {share:.0%} of what "
            f"{verb(pairs, 'the two', 'their drives and GPUs')} manage apart"
        )


def _ends(pairs: Sequence[Flow]) -> list[Device]:
    return list(dict.fromkeys(end for pair in pairs for end in pair if end))
