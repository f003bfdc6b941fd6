"""A made-up delivery of like servers, recorded through the interface that the supervisor uses.

    run = made_up(folder, hosts=40, odd=True)   # finished; run.record, run.folder
    python -m tests.reports.made_up FOLDER [HOSTS]

The noise is meant to be as unkind as a real fleet's. A host, each device and each workload have a
factor of their own, so figures are correlated. Rates are skewed downwards. Latencies have Student's
tails on a log scale, which are heavier the higher the percentile, and now and then a repeat stalls.
"""

import math
import random
import sys
from pathlib import Path

from tutti_native.errors import HOST_SETUP
from tutti_native.nvme.metrics import median, spread, sweep
from tutti_qual.reports.model import HostRecord, Measurement, Planned, Result, RunRecord
from tutti_qual.reports.provenance import Hardware, Invocation, this_tool
from tutti_qual.reports.run import Run

DRIVES = tuple(f"0000:{bus}:00.0" for bus in ("21", "41", "a1", "c1"))
GPUS = tuple(f"0000:{bus}:00.0" for bus in ("18", "2a", "3a", "5d", "9a", "ab", "ba", "db"))
DRIVE_MODEL, GPU_MODEL = "ACME 7450", "NVIDIA H100 80GB HBM3"
# Each oddity, with the start of the name of the difference that it must cause, and its device.
ODDITIES = {
    "kernel": ("kernel", None),
    "firmware": ("drive firmware", DRIVES[1]),
    "missing drive": ("number of drives", None),
    "narrow link": ("drive pcie link", DRIVES[2]),
    "bios": ("bios", None),
    "slow gpu": ("gpu5.", "GPU 5"),
    "slow drive": ("cpu.", DRIVES[0]),
    "setting": ("cpu governor", None),
    "latency": ("cpu.", DRIVES[3]),
}
SWEEP = "destructive/performance/test_throughput.py::test_sweep[{}]"
HEALTH = "safe/test_health.py::test_the_drives_logs_are_within_limits"
GDS = "gpu/gds/test_benchmark.py::test_direct_against_staged[gpu{}]"
PATH = "destructive/test_submission_gpu.py::test_sweep[gpu{}-seqread]"
MODES = ("seqread", "randread", "seqwrite", "randwrite")
# Each percentile over the median, the deviation of its logarithm, and its degrees of freedom.
_TAILS = {"p50": (1, 0.015, 6), "p99": (2, 0.06, 4), "p99_9": (4, 0.15, 3), "p99_99": (9, 0.3, 3)}


def name_of(number):
    return f"gpu-n{number + 1:02}"


def odd_hosts(hosts):
    """The oddity of each odd host, by its name. They are spread over the delivery."""
    step = max(hosts // len(ODDITIES), 1)
    return {name_of(n * step + step // 2): x for n, x in enumerate(ODDITIES) if n * step < hosts}


class Server:
    """One host's facts and figures. `slowdown` is that of the `slow drive` or the `slow gpu`."""

    def __init__(self, name, oddity="", seed=0, slowdown=0.22, gpus=8):
        self.name, self.oddity, self.slowdown = name, oddity, slowdown
        self.random = random.Random(f"{seed} {name}")
        self.drives = DRIVES[:3] if oddity == "missing drive" else DRIVES
        self.gpus = GPUS[:gpus]
        host = self.random.gauss(0, 0.008)
        self.pace = {x: math.exp(host + self.random.gauss(0, 0.01)) for x in (*DRIVES, *GPUS)}
        self.pace[DRIVES[0]] *= 1 - slowdown * (oddity == "slow drive")
        self.pace[GPUS[5]] *= 1 - slowdown * (oddity == "slow gpu")

    def _either(self, oddity, odd, usual):
        return odd if self.oddity == oddity else usual

    def facts(self):
        facts = {
            "machine": self.name,
            "kernel": self._either("kernel", "6.8.0-31-generic", "6.8.0-45-generic"),
            "module": "snvme 1.0 (ours)",
            "os": "Ubuntu 24.04.1 LTS",
            "product": "ACME GX8",
            "product serial": f"GX{self.random.getrandbits(32):08X}",
            "bios": self._either("bios", "2.1.4", "2.3.0"),
            "cpu model": "AMD EPYC 9454 48-Core Processor",
            "cpu threads": "192",
            "memory": f"{1511 + self.random.random() / 10:.2f} GiB",
            "numa nodes": "0-1",
            "boot options": "iommu=pt",
            "setting cpu governor": self._either("setting", "powersave", "performance"),
            "drive addresses": ", ".join(self.drives),
            "gpu addresses": ", ".join(self.gpus) or "none",
        }
        for number, drive in enumerate(self.drives):
            facts[f"{drive} model"] = DRIVE_MODEL
            facts[f"{drive} serial"] = f"S{self.random.getrandbits(48):012X}"
            facts[f"{drive} firmware"] = "E2MU200"
            facts[f"{drive} pcie link"] = "16 GT/s x4"
            facts[f"{drive} numa node"] = str(number // 2)
        facts[f"{DRIVES[1]} firmware"] = self._either("firmware", "E2MU110", "E2MU200")
        facts[f"{DRIVES[2]} pcie link"] = self._either("narrow link", "16 GT/s x2", "16 GT/s x4")
        for index, gpu in enumerate(self.gpus):
            facts[f"gpu {index}"] = f"{GPU_MODEL} (cuda, sm_90, {gpu})"
            facts[f"gpu {gpu} model"] = GPU_MODEL
            facts[f"gpu {gpu} uuid"] = f"GPU-{self.random.getrandbits(64):016x}"
            facts[f"gpu {gpu} firmware"] = "96.00.74.00.01"
            facts[f"gpu {gpu} kernel driver"] = "550.90.07"
            facts[f"gpu {gpu} pcie link"] = "32 GT/s x16"
            facts[f"gpu {gpu} numa node"] = str(index // 4)
        return facts

    def _student(self, freedom):
        return self.random.gauss(0, 1) / math.sqrt(
            self.random.gammavariate(freedom / 2, 2) / freedom
        )

    def _repeats(self, usual, noise):
        """Three rates. Other work can only lower one, and one in a hundred meets some."""
        draw = self.random
        own = usual * math.exp(draw.gauss(0, noise) - draw.expovariate(2 / noise))
        stalls = (draw.uniform(0.02, 0.2) * (draw.random() < 0.01) for _ in range(3))
        return [own * (1 - stall) * math.exp(draw.gauss(0, noise / 2)) for stall in stalls]

    def _point(self, drive, shape):
        most = 6500 if not shape.writes else 4200
        usual = min(most, shape.size * shape.depth * shape.queues / 80) * self.pace[drive]
        rates = self._repeats(usual, 0.02 if shape.writes else 0.007)
        iops = median(rates) * 2**20 / shape.size
        yield "bandwidth", median(rates), "MiB/s", spread(rates)
        yield "iops", iops, "IOPS", spread(rates)
        for name, (times, noise, freedom) in _TAILS.items():
            value = 1e6 * shape.depth * shape.queues / iops * times
            value *= math.exp(noise * self._student(freedom) * self.random.choice((1, 1, 0.5)))
            doubt = abs(self.random.gauss(0, noise))
            if name != "p50" and self.oddity == "latency" and drive == DRIVES[3]:
                value *= 4
            if name.startswith("p99_") and self.random.random() < 0.01:
                stall = 1 + self.random.paretovariate(1.5)
                value, doubt = value * stall, (stall - 1) / 2
            yield f"latency_{name}", value, "us", doubt

    def _of_drive(self, drive):
        for mode in MODES:
            test = SWEEP.format(mode)
            for shape in sweep(mode):
                for name, value, unit, doubt in self._point(drive, shape):
                    yield Measurement(f"cpu.{shape}.{name}", value, unit, drive, test, doubt)
        for way, usual in (("read", 6500), ("write", 4200)):
            rates = self._repeats(usual * self.pace[drive], 0.007)
            name, test = f"cpu.{way}.peak_bandwidth", SWEEP.format(f"seq{way}")
            yield Measurement(name, max(rates), "MiB/s", drive, test, spread(rates))
        for name, value, unit in (
            ("temperature", round(self.random.gauss(36 + 2 * DRIVES.index(drive), 2)), "°C"),
            ("power_on_hours", round(self.random.lognormvariate(3, 0.4)), "h"),
            ("unsafe_shutdowns", int(self.random.expovariate(0.5)), "times"),
            ("percentage_used", 0, "%"),
            ("media_errors", 0, "errors"),
        ):
            yield Measurement(f"smart.{name}", value, unit, drive, HEALTH)

    def _of_gpu(self, index):
        pace = self.pace[GPUS[index]]
        for size, usual in ((64, 2100), (1024, 9800), (8192, 12400)):
            for way, share in (("direct", 1), ("staged.slots2", 0.6)):
                rates = self._repeats(usual * share * pace, 0.012)
                name = f"gpu{index}.gds.{size}k.batch8.{way}.cold"
                test = GDS.format(index)
                yield Measurement(name, median(rates), "MiB/s", None, test, spread(rates))
        for number, drive in enumerate(self.drives):
            usual = 6400 if number // 2 == index // 4 else 3900  # across the sockets
            rates = self._repeats(usual * min(pace, self.pace[drive]), 0.01)
            name, test = f"gpu{index}.seqread.128k.qd16.q4.bandwidth", PATH.format(index)
            yield Measurement(name, median(rates), "MiB/s", drive, test, spread(rates))

    def figures(self):
        found = [each for drive in self.drives for each in self._of_drive(drive)]
        return found + [each for index in range(len(self.gpus)) for each in self._of_gpu(index)]

    def tests(self):
        """Enough to meet `accept`."""
        rows = [("safe/test_setup.py::test_the_host_is_set_up", "setup", "setup-sound", None)]
        rows += [("safe/test_links.py::test_no_link_shows_errors", "setup", "links-clean", None)]
        together = "destructive/performance/test_throughput.py::test_several_drives_at_once"
        rows += [(together, "drive", "drives-together", DRIVES[0])]
        rows += [("destructive/test_pairs.py::test_every_pair", "drive", "matrix", DRIVES[0])]
        for drive in self.drives:
            rows += [(SWEEP.format(mode), "drive", "drive-limits", drive) for mode in MODES]
            rows += [
                (HEALTH, "drive", "drive-healthy", drive),
                ("safe/test_reads.py::test_every_namespace_reads", "drive", "drive-reads", drive),
                ("destructive/ladder/test_smoke_io.py::test_one_prp", "drive", "bring-up", drive),
                ("destructive/test_data.py::test_round_trip", "drive", "drive-data", drive),
            ]
        for index in range(len(self.gpus)):
            rows += [(f"gpu/test_launch.py::test_runs[gpu{index}]", "gpu", "gpu-runs", None)]
            rows += [(GDS.format(index), "gpu", "gds-path", None)]
            rows += [(PATH.format(index), "gpu", "gpu-path", drive) for drive in self.drives]
        return [Planned(x, at, x.partition("/")[0], of, (claim,)) for x, of, claim, at in rows]

    def hardware(self):
        gpus = tuple(range(len(self.gpus)))
        return Hardware(self.drives, gpus, self.drives, gpus, self.drives, gds=True)

    def record(self):
        """Its facts and figures alone, with nothing written."""
        facts, has = self.facts(), self.hardware()
        return HostRecord(self.name, 0, False, {}, self.figures(), facts, hardware=has)

    def run_in(self, run):
        planned = self.tests()
        argv = ["tutti-qual", "run", "--level=accept", "--inventory=lab.yaml", "--host=all"]
        run.record.invocation = Invocation(argv, len(planned), 0, tool=this_tool())
        host = run.begin_host(self.name, planned, False)
        host.record.invocations.append(run.record.invocation)
        host.record.reached_by = ["--inventory=lab.yaml", f"--host={self.name}"]
        host.record.asked, host.record.hardware = ("accept",), self.hardware()
        host.declare({"ssh": f"qual@{self.name}.example", "expect": {"drives": len(DRIVES)}})
        host.describe(self.facts())
        for figure in self.figures():
            host.measure(figure)
        for test in planned:
            host.add(Result(**vars(test), outcome="passed", duration=self.random.uniform(1, 40)))
        if self.oddity == "missing drive":
            reason = "drives expected 4 drives, and found 3. Have it put right, or correct `expect`"
            failure = ("failed", reason, HOST_SETUP)
            host.add(Result("doctor::expect", None, "", *failure, claims=("setup-sound",)))
        return host


def servers(hosts=40, odd=False, **options):
    oddities = odd_hosts(hosts) if odd else {}
    return [Server(x, oddities.get(x, ""), **options) for x in map(name_of, range(hosts))]


def in_memory(chosen):
    return RunRecord(0, True, {server.name: server.record() for server in chosen})


def made_up(folder, hosts=40, odd=False, finish=True, **options):
    """With `odd`, the hosts of `odd_hosts(hosts)` each have one of the nine ODDITIES."""
    run = Run.open(Path(folder))
    for server in servers(hosts, odd, **options):
        server.run_in(run)
    if finish:
        run.finish(html=False)
    return run


if __name__ == "__main__":
    print(made_up(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 40, odd=True).folder)
