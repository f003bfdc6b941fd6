"""The ratios: their targets, and how they are shown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tutti_native.nvme.metrics import MIB, median, spread

# The least that is acceptable, and the aim.
TARGETS = {
    "iops_vs_fio": (1.5, 3.0),
    "bandwidth_vs_fio": (1.0, 1.3),
    "verified_vs_fio": (1.5, 3.0),
    "verify_vs_memcpy": (0.7, 1.0),
    "stock_iops_vs_fio": (0.95, 1.2),
    "stock_bandwidth_vs_fio": (0.95, 1.05),
    "stock_verified_vs_fio": (1.5, 3.0),
}


@dataclass(frozen=True)
class Comparison:
    key: str
    rounds: Sequence[tuple[float, float]]  # ours and the peer's, in bytes a second
    setting: str

    @property
    def ratios(self) -> list[float]:
        return [ours / peer for ours, peer in self.rounds]

    @property
    def ratio(self) -> float:
        return median(self.ratios)

    @property
    def target(self) -> tuple[float, float]:
        return TARGETS[self.key.removesuffix("_null_drive")]

    @property
    def met(self) -> bool:
        return self.ratio >= self.target[0]

    def details(self) -> dict[str, Any]:
        least, aim = self.target
        return {
            "rounds": self.ratios,
            "spread": spread(self.ratios),
            "ours_mib_s": median([ours for ours, _ in self.rounds]) / MIB,
            "peer_mib_s": median([peer for _, peer in self.rounds]) / MIB,
            "peer_setting": self.setting,
            "at_least": least,
            "aim": aim,
            "met": self.met,
            "emulated": "_fio" in self.key,
        }

    def __str__(self) -> str:
        least, aim = self.target
        verdict = "aim met" if self.ratio >= aim else "met" if self.met else "MISSED"
        shown = self.details()
        return (
            f"{self.key:<29}{self.ratio:6.2f}  ({min(self.ratios):.2f} to {max(self.ratios):.2f})"
            f"  at least {least:g}, aim {aim:g}: {verdict}\n"
            f"    {shown['ours_mib_s']:,.0f} against {shown['peer_mib_s']:,.0f} MiB/s"
            f"{' (emulated)' * shown['emulated']}; {self.setting}"
        )


def document(comparisons: Sequence[Comparison], machine: Mapping[str, object]) -> dict[str, Any]:
    return {
        "version": 1,
        "ratios": {each.key: each.ratio for each in comparisons if each.key in TARGETS},
        "details": {each.key: each.details() for each in comparisons},
        "machine": machine,
    }
