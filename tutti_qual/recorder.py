"""How tests and fixtures add measurements, environment facts and notes to the verdict."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

# Between the parts of a failure's reason. Defects and waivers match part by part.
NEXT_PART = "\n\nIt also failed with: "


@dataclass
class Recorder:
    """Collects plain data, which travels to the supervisor with the current test's result."""

    measurements: list[dict[str, Any]] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    is_emulated: bool = False
    # Shows one line on the user's terminal at once. For tests that run long.
    progress: Callable[[str], None] = print
    results: list[dict[str, Any]] = field(default_factory=list)
    hardware: dict[str, Any] = field(default_factory=dict)  # what the host was found to have
    evidence: dict[str, dict[str, dict[str, bytes]]] = field(default_factory=dict)
    rounds: dict[str, Any] = field(default_factory=dict)  # a `reports.rounds.Rounds`, to plot
    matrix: dict[str, Any] = field(default_factory=dict)  # see `matrix.document`

    def measure(self, name: str, value: float, unit: str, spread: float | None = None) -> None:
        """Record a figure under a stable name. The inventory's limit on it, if any, applies."""
        self.measurements.append(
            {"name": name, "value": float(value), "unit": unit, "spread": spread}
        )

    def describe(self, key: str, value: object) -> None:
        """Record a fact about the host: `kernel`, `module`, `gpu 0`, `0000:08:00.0 firmware`."""
        self.environment[key] = str(value)

    def note(self, text: str) -> None:
        """Tell the reader of the report something that is not a failure."""
        self.notes.append(text)

    def keep(self, drive: object, stage: str, files: Mapping[str, bytes]) -> None:
        """Keep files for the drive's vendor, should it fail. See `STAGES` in reports/archive.py."""
        self.evidence.setdefault(str(drive), {}).setdefault(stage, {}).update(files)

    def result(
        self,
        id: str,
        outcome: str,
        reason: str = "",
        target: object = None,
        claims: Sequence[str] = (),
        only_updates: bool = False,
        subject: str = "",
        category: str = "",
    ) -> None:
        """Add a result, by default about the host's set-up, beside the test's. It can be waived.

        With `only_updates` it is dropped, unless it replaces one from an earlier run.
        """
        where = None if target is None else str(target)
        self.results.append(
            {
                "id": id,
                "outcome": outcome,
                "reason": reason,
                "target": where,
                "claims": tuple(claims),
                "only_updates": only_updates,
                "subject": subject,
                "category": category,
            }
        )

    def emulated(self) -> None:
        """Say that a stand-in, not a device, gave the current test's result."""
        self.is_emulated = True

    def drain(self) -> dict[str, Any]:
        """Hand over what has gathered, and start afresh."""
        taken = {name: value for name, value in vars(self).items() if name != "progress"}
        self.measurements, self.environment, self.notes, self.is_emulated = [], {}, [], False
        self.results, self.hardware, self.evidence, self.rounds = [], {}, {}, {}
        self.matrix = {}
        return taken
