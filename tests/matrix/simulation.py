"""A server whose sysfs is a folder, and whose links share their bandwidth fairly.

It works out routes from the devices' paths by itself, so it does not rest on the code under test.
"""

import random
from dataclasses import dataclass, field
from pathlib import Path

from tests.inventory.fake_machine import FakeMachine, config_space
from tutti_qual.host.machine import Machine
from tutti_qual.matrix.document import as_document
from tutti_qual.matrix.layout import Device, Layout
from tutti_qual.matrix.survey import survey
from tutti_qual.reports.model import Result

LANE = 1878  # MiB/s at 16 GT/s, before packet overhead
PAYLOAD = 0.88
DRIVE = 6500


class Server:
    """Two sockets. Each switch has a root complex of its own, and its share of the devices."""

    def __init__(self, root, switches=4, gpus=8, drives=24, behind_x4=()):
        self.sysfs, self.lanes, self.socket = FakeMachine(root), {}, {}
        self.drives, self.gpus, self.switches = [], [], []
        for index in range(switches):
            bus, node = 0x10 + 0x30 * index, 2 * index // switches
            port = f"pci0000:{bus:02x}/0000:{bus:02x}:01.0"
            self.switches.append(switch := f"{port}/0000:{bus + 1:02x}:00.0")
            kinds = ["gpu"] * (gpus // switches) + ["drive"] * (drives // switches)
            for slot, kind in enumerate(kinds):
                above = f"{switch}/0000:{bus + 2:02x}:{slot:02x}.0"
                if kind == "drive" and len(self.drives) in behind_x4:
                    above = f"{switch}/0000:{bus + 2:02x}:1f.0/0000:{bus + 0x20:02x}:00.0"
                    above += f"/0000:{bus + 0x21:02x}:{slot:02x}.0"
                chain = f"{above}/0000:{bus + 3 + slot:02x}:00.0"
                getattr(self.sysfs, kind)(chain, node)
                getattr(self, f"{kind}s").append(chain)
                self.socket[chain] = node
                for end in self.links_of(chain):
                    self.train(end, 16 if end == switch or kind == "gpu" else 4)

    @staticmethod
    def links_of(chain):
        names = chain.split("/")
        return ["/".join(names[:count]) for count in range(3, len(names) + 1, 2)]

    def train(self, chain, lanes):
        self.lanes[chain] = lanes
        self.sysfs.set(chain, current_link_width=str(lanes))

    def redirect(self, chain):
        self.sysfs.set(chain.rpartition("/")[0], config=config_space(0x0D))

    def layout(self, staged=False, emulated=False, gpus=None, drives=None):
        fabric = self.sysfs.fabric()
        found = {str(each): each for each in (*fabric.drives, *fabric.gpus)}
        disks = [
            Device("drive", name, name, "ACME 7450", (found[name],))
            for name in map(address, self.drives[:drives])
        ]
        cards = [
            Device("GPU", str(index), f"gpu{index}", "ACME G1", (found[address(chain)],))
            for index, chain in enumerate(self.gpus[:gpus])
        ]
        machine = Machine(self.sysfs.root)
        return Layout(disks, cards, staged=staged, emulated=emulated, machine=machine)


def address(chain):
    return Path(chain).name


@dataclass
class Simulation:
    server: Server
    staged: bool = False
    speeds: dict = field(default_factory=dict)  # of drives that differ, by their number
    socket_link: float = 60_000
    through_cpu: float = 1e9  # what one peer-to-peer flow gets through a root complex
    into_gpu: dict = field(default_factory=dict)  # what one such flow gets, by the GPU's number
    one_pair: dict = field(default_factory=dict)  # by the numbers of the drive and the GPU
    hidden: dict = field(default_factory=dict)  # limits that sysfs lacks, by their drives' numbers
    whole_host: float = 1e9
    noise: float = 0.03
    stalls: float = 0  # the chance that other load on the host slows a trial to a fraction
    seed: int = 0

    def __post_init__(self):
        self.dice, self.history = random.Random(self.seed), []

    def survey(self, **options):
        return survey(self.server.layout(self.staged, **options), self.run)

    def limits(self, flow):
        """What the flow uses, each with its capacity."""
        server, found = self.server, {"host": self.whole_host}
        chains = {address(each): each for each in (*server.drives, *server.gpus)}
        drive, gpu = (end and chains[str(end.functions[0])] for end in flow)
        up, down = (server.links_of(end) if end else [] for end in (drive, gpu))
        if drive:
            number = server.drives.index(drive)
            found[drive] = self.speeds.get(number, DRIVE)
            found |= {group: most for group, most in self.hidden.items() if number in group}
        if drive and gpu:
            if server.socket[drive] != server.socket[gpu]:
                found["socket", server.socket[drive]] = self.socket_link
            card = server.gpus.index(gpu)
            found[flow] = min(self.into_gpu.get(card, 1e9), self.one_pair.get((number, card), 1e9))
            if not self.staged and up[0] != down[0]:
                found[flow] = min(found[flow], self.through_cpu)
            if not self.staged:
                up, down = [x for x in up if x not in down], [x for x in down if x not in up]
        for way, links in (("up", up), ("down", down)):
            found |= {(way, link): server.lanes[link] * LANE * PAYLOAD for link in links}
        return found

    def run(self, flows):
        self.history.append(flows)
        uses = {flow: self.limits(flow) for flow in flows}
        left = {name: most for each in uses.values() for name, most in each.items()}
        if self.dice.random() < self.stalls:
            left["host"] *= self.dice.uniform(0.2, 0.7)
        rates = {}
        while waiting := [flow for flow in flows if flow not in rates]:
            users = {name: [x for x in waiting if name in uses[x]] for name in left}
            fair = {name: left[name] / len(each) for name, each in users.items() if each}
            tightest = min(fair, key=fair.get)
            for flow in users[tightest]:
                rates[flow] = fair[tightest]
                for name in uses[flow]:
                    left[name] -= fair[tightest]
        return [rates[flow] * (1 + self.dice.uniform(-self.noise, self.noise)) for flow in flows]


def recorded(run, matrices, name="rack"):
    """A host of the run, with a passed test for each path's matrix."""
    begun = run.begin_host(name, [], False)
    for path, matrix in matrices.items():
        test = f"destructive/performance/test_matrix.py::test_{path}"
        begun.record.matrices[test] = as_document(matrix, path)
        begun.add(Result(test, None, "destructive", "passed"))
    return begun.record
