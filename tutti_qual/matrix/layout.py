"""The devices of a matrix, and the links that their transfers cross."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import product
from typing import NamedTuple

from tutti_qual.host import fabric
from tutti_qual.host.fabric import ACS_REDIRECTS, Function
from tutti_qual.host.machine import Machine, read_int, read_text
from tutti_qual.host.placement import capacity


class Part(Enum):
    """What a link leads to. Only the last two are PCIe links, with a known capacity."""

    OTHER_SOCKET = "sockets"
    MEMORY = "memory"
    ROOT_COMPLEX = "root complex"
    SWITCH = "switch"
    DEVICE = "device"


@dataclass(eq=False)
class Link:
    part: Part
    id: str
    parent: "Link | None" = None
    end: Function | None = None  # its lower end
    gpu: str = ""  # the name of the GPU there
    speed: fabric.Link | None = None  # the best seen, since a GPU's link slows while it idles

    @property
    def capacity(self) -> float | None:
        """MiB/s in each direction."""
        return capacity(self.speed) if self.speed else None

    def look(self) -> None:
        seen = filter(None, [self.speed, self.end.link("current") if self.end else None])
        self.speed = max(seen, key=capacity, default=None)

    def __str__(self) -> str:
        speed = f"{self.speed} " if self.speed else ""
        return {
            Part.OTHER_SOCKET: f"the link between sockets {self.id}",
            Part.MEMORY: f"the memory and cores of socket {self.id}",
            Part.ROOT_COMPLEX: f"the root complex {self.id}",
            Part.SWITCH: f"the {speed}uplink of switch {self.id}",
            Part.DEVICE: f"the {speed}link of {self.gpu or self.id}",
        }[self.part]


class Hop(NamedTuple):
    """One direction of a link. Each direction has the link's whole capacity."""

    link: Link
    up: bool  # toward the CPU, or to the socket with the higher number


@dataclass(frozen=True, eq=False)
class Device:
    """A GPU, a drive, or a folder, which may lie on several drives or on none that sysfs shows."""

    noun: str  # GPU, drive or folder
    label: str
    key: str  # in the names of measurements
    model: str = ""  # devices of one model should be equally fast
    functions: tuple[Function, ...] = ()

    def __str__(self) -> str:
        return f"{self.noun} {self.label}"


class Flow(NamedTuple):
    """Reads from a drive into a GPU. Host memory stands for the end that is missing."""

    drive: Device | None
    gpu: Device | None


Route = Mapping[Hop, float]  # with the share of the flow's bytes that each hop carries


class Layout:
    """`staged` says that pairs go through the memory of the GPU's socket, and not peer to peer."""

    def __init__(
        self,
        drives: Sequence[Device],
        gpus: Sequence[Device],
        *,
        staged: bool,
        emulated: bool = False,
        machine: Machine | None = None,
    ) -> None:
        self.drives, self.gpus, self.staged, self.emulated = drives, gpus, staged, emulated
        self._machine = machine or Machine()
        self._links: dict[tuple[Part, str], Link] = {}
        self.chains = {
            device: [self._chain(function) for function in device.functions]
            for device in (*gpus, *drives)
        }
        for gpu in gpus:
            for chain in self.chains[gpu]:
                chain[-1].gpu = str(gpu)
        ends = product([*drives, None], [*gpus, None])
        self.routes = {Flow(*each): self._route(*each) for each in ends if any(each)}

    @property
    def links(self) -> list[Link]:
        return list(self._links.values())

    @property
    def pairs(self) -> list[Flow]:
        return [Flow(*each) for each in product(self.drives, self.gpus)]

    def loads(self, rates: Mapping[Flow, float]) -> dict[Hop, float]:
        found: dict[Hop, float] = {}
        for flow, rate in rates.items():
            for hop, share in self.routes[flow].items():
                found[hop] = found.get(hop, 0) + share * rate
        return found

    def shared_by(self, flows: Iterable[Flow]) -> list[Hop]:
        """The hops that every one of them crosses."""
        first, *others = (self.routes[flow] for flow in flows)
        return [hop for hop in first if all(hop in route for route in others)]

    def _link(self, part: Part, id: str, parent: Link | None = None) -> Link:
        return self._links.setdefault((part, id), Link(part, id, parent))

    def _chain(self, function: Function) -> list[Link]:
        """From its socket down to the function."""
        chain = [self._link(Part.MEMORY, str(self._socket_of(function.numa_node or 0)))]
        chain.append(self._link(Part.ROOT_COMPLEX, str(function.root_complex), chain[-1]))
        for end in reversed(function.link_ends):
            link = self._link(Part.DEVICE if end == function else Part.SWITCH, str(end), chain[-1])
            link.end = None if self.emulated else end  # an emulator makes its link speeds up
            link.look()
            chain.append(link)
        return chain

    def _socket_of(self, node: int) -> int:
        system = self._machine / "sys/devices/system"
        cpus = read_text(system / f"node/node{node}/cpulist") or ""
        first = cpus.replace(",", "-").partition("-")[0]
        socket = read_int(system / f"cpu/cpu{first}/topology/physical_package_id")
        return node if socket is None else socket

    def _route(self, drive: Device | None, gpu: Device | None) -> Route:
        sources, targets = ((self.chains[end] if end else []) or [[]] for end in (drive, gpu))
        ways = [self._hops(source, target) for source, target in product(sources, targets)]
        counts = Counter(hop for way in ways for hop in way)
        return {hop: count / len(ways) for hop, count in counts.items()}

    def _hops(self, source: list[Link], target: list[Link]) -> list[Hop]:
        turn, between = 1, []
        if source and target and source[0] != target[0]:
            low, high = sorted(int(chain[0].id) for chain in (source, target))
            link = self._link(Part.OTHER_SOCKET, f"{low} and {high}")
            between.append(Hop(link, target[0].id == str(high)))
        if self.staged or not (source and target):
            between += [Hop(memory, True) for memory in (target or source)[:1]]
        elif not between:
            turn = sum(a == b for a, b in zip(source, target, strict=False))
            turn = min(turn, 2) if _is_redirected(source[turn:]) else turn
        up = [Hop(link, True) for link in reversed(source[turn:])]
        return up + between + [Hop(link, False) for link in target[turn:]]


def _is_redirected(links: Iterable[Link]) -> bool:
    """Whether ACS on a port above one of them sends peer traffic up to the root complex."""
    ports = (link.end.bridges[-1] for link in links if link.end and link.end.bridges)
    return any((port.acs_control or 0) & ACS_REDIRECTS for port in ports)
