"""One reason to leave a drive alone."""

from dataclasses import dataclass

UNKNOWN = "unknown"
OPEN = "open"
MOUNTED = "mounted"
UNNAMED = "unnamed"  # the drive is in use, and nothing shows by whom
AS_ROOT = "Run this as root, outside any container"


@dataclass(frozen=True)
class Use:
    """One reason to leave a drive alone. The kind `unknown` means that a check could not tell."""

    kind: str
    device: str
    detail: str  # follows the device's name in a sentence
    cure: str

    def __str__(self) -> str:
        return f"{self.device} {self.detail}. {self.cure}."
