"""How the cost of loading an inventory grows, and how soon an oversized one is refused."""

import tempfile
import time
from pathlib import Path

from tutti_qual.inventory.loader import InventoryError, load_inventory

_HOST = """\
  host-{n}:
    <<: *lab
    ssh: qual@host-{n}.example
    targets:
      - {{bdf: 0000:08:00.0, serial: A{n:07}, scratch: yes}}
      - {{bdf: 0000:e3:00.0, serial: B{n:07}, scratch: no}}
"""
_HEAD = "version: 1\nx-lab: &lab {gpus: [{index: 0, vendor: cuda}], gds_dir: /mnt/s}\nhosts:\n"
_OVERSIZED = {
    "9 MiB": "#" * (9 << 20),
    "nested a million deep": "[" * 1_000_000,
    "aliases that expand to 10^12 values": "a0: &a0 x\n"
    + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(12)),
}


def _seconds(path: Path, text: str, hosts: int | None) -> float:
    """The least CPU time of three loads. `hosts` is None where a refusal is expected."""
    path.write_text(text)
    times = []
    for _ in range(3):
        start = time.process_time()
        try:
            loaded = len(load_inventory(path).hosts)
        except InventoryError:
            loaded = None
        times.append(time.process_time() - start)
        if loaded != hosts:
            raise AssertionError(f"expected {hosts} hosts, and got {loaded}")
    return min(times)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "lab.yaml")
        cost = {}
        for hosts in (1_000, 10_000):
            text = _HEAD + "".join(_HOST.format(n=n) for n in range(hosts))
            cost[hosts] = _seconds(path, text, hosts)
            print(f"inventory of {hosts:,} hosts: {cost[hosts]:.3f} s")
        print(f"ten times the hosts cost {cost[10_000] / cost[1_000]:.1f} times as much")
        for name, text in _OVERSIZED.items():
            print(f"refused, {name}: {_seconds(path, text, None):.3f} s")


if __name__ == "__main__":
    main()
