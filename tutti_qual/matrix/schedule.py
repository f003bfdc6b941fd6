"""Which pairs can be measured at the same time."""

from collections import Counter

from tutti_qual.matrix.layout import Flow, Layout, Part


def rounds_of(layout: Layout) -> list[list[Flow]]:
    """Every pair once. No two in a round share a drive, a GPU or one direction of a link."""
    if layout.emulated:  # every device is the same few CPUs
        return [[pair] for pair in layout.pairs]
    needs = {pair: _needs(layout, pair) for pair in layout.pairs}
    rounds = []
    while needs:
        # The most wanted link sets the number of rounds, so its pairs go first.
        wanted = Counter(each for needed in needs.values() for each in needed)
        urgency = {x: sorted(map(wanted.__getitem__, needs[x]), reverse=True) for x in needs}
        taken: set[object] = set()
        chosen = []
        for pair in sorted(needs, key=urgency.__getitem__, reverse=True):
            if taken.isdisjoint(needs[pair]):
                taken |= needs.pop(pair)
                chosen.append(pair)
        rounds.append(chosen)
    return rounds


def _needs(layout: Layout, pair: Flow) -> set[object]:
    return {*pair, *(hop for hop in layout.routes[pair] if hop.link.part is not Part.MEMORY)}
