"""Hosts from bare ssh destinations, where there is no inventory yet."""

import re
from collections import Counter
from collections.abc import Sequence

from tutti_native.errors import SetupError
from tutti_qual.inventory.hosts import expand_option
from tutti_qual.inventory.model import Host
from tutti_qual.inventory.schema import is_destination, is_host_name


def hosts_at(words: Sequence[str]) -> list[Host]:
    """Each is named by the shortest part of its destination that no other shares."""
    # A quoted "$(cat hosts.txt)" is one word.
    words = [part for word in words for part in re.findall(r"(?:\[[^]]*\]|[^\s,])+", word)]
    places = (x for word in words for x in ([word] if _is_bracketed(word) else expand_option(word)))
    choices = {place: _names_for(place) for place in places}
    if not choices:
        raise SetupError("no host is named. Give ssh destinations, such as 'qual@gpu-n[01-40]'.")
    uses = Counter(name for names in choices.values() for name in set(names))
    hosts = []
    for place, names in choices.items():
        if not is_destination(place):
            raise SetupError(
                f"{place!r} is not an ssh destination. Write host, user@host or "
                "ssh://user@host:port, and put any options in ~/.ssh/config."
            )
        name = next((each for each in names if uses[each] == 1 and is_host_name(each)), None)
        if name is None:
            raise SetupError(
                f"no host name can be made of {place}. Give each machine once, or give it an "
                "alias in ~/.ssh/config."
            )
        hosts.append(Host(name, ssh=place))
    return hosts


def _is_bracketed(word: str) -> bool:
    """Whether its brackets hold an IPv6 address, and so no range."""
    return bool(re.search(r"\[[^]]*:[^]]*:", word))


def _names_for(place: str) -> list[str]:
    address = place.removeprefix("ssh://").rpartition("@")[2]
    machine = re.sub(r":[0-9]+$", "", address) if place.startswith("ssh://") else address
    label = machine if re.fullmatch(r"[0-9.]+", machine) else machine.partition(".")[0]
    return [re.sub(r"[^\w.-]+", "-", each).strip("-") for each in (label, machine, address)]
