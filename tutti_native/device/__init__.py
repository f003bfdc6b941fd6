"""Headers for device sources, and the sources that the accelerator layer itself launches."""

from pathlib import Path

DEVICE_DIR = Path(__file__).resolve().parent
