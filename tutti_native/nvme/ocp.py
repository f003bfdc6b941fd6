"""Two logs of OCP's Datacenter NVMe SSD Specification.

Their numbers are in the vendors' range, so only its GUID shows that a page is OCP's.
"""

import struct

from tutti_native.nvme.logs import Number, Page

UUID = bytes.fromhex("c194d55be0944794a21d29998f56be6f")
NO_CAPACITOR = 0xFFFF


class OcpPage(Page):
    LOG: int
    GUID: int
    guid = Number(496, 16)


class ExtendedHealth(OcpPage):
    LOG, GUID = 0xC0, 0xAFD514C97C6F4F9CA4F2BFEA2810AFC5
    media_bytes_written = Number(0, 16)
    media_bytes_read = Number(16, 16)
    retired_user_blocks = Number(32, 6)
    spare_user_blocks = Number(38, 2)  # in per cent
    retired_system_blocks = Number(40, 6)  # all ones where they are not kept apart
    spare_system_blocks = Number(46, 2)
    xor_recoveries = Number(48, 8)
    uncorrectable_reads = Number(56, 8)
    soft_ecc_errors = Number(64, 8)
    end_to_end_detected = Number(72, 4)
    end_to_end_corrected = Number(76, 4)
    system_percentage_used = Number(80, 1)
    refreshes = Number(81, 7)
    most_erases = Number(88, 4)
    fewest_erases = Number(92, 4)
    throttles = Number(96, 1)
    throttle_level = Number(97, 1)
    pcie_correctable_errors = Number(104, 8)
    incomplete_shutdowns = Number(112, 4)
    free_blocks = Number(120, 1)  # in per cent
    capacitor_health = Number(128, 2)  # 100 is the factory's pass mark, 1 the least that is safe
    unaligned_writes = Number(136, 8)
    endurance_bytes = Number(176, 16)
    link_retrainings = Number(192, 8)
    version = Number(494, 2)


class LatencyMonitor(OcpPage):
    """The drive's own count of its slow commands, in four buckets."""

    LOG, GUID = 0xC3, 0x85D45E58D4E643709C6C84D08CC07A92
    feature_status = Number(0, 1)
    version = Number(494, 2)

    @property
    def enabled(self) -> bool:
        return bool(self.feature_status & 1)

    @property
    def minutes(self) -> int:
        """The age of the active buckets. At a set age they replace the static ones."""
        return 5 * int.from_bytes(self.raw[2:4], "little")

    @property
    def thresholds_ms(self) -> list[int]:
        return [5 * (value + 1) for value in self.raw[6:10]]

    @property
    def active_counts(self) -> list[list[int]]:
        """For each bucket: trims, writes and reads."""
        return [list(words) for words in struct.iter_unpack("<4x3I", self.raw[0x20:0x60])]

    @property
    def static_counts(self) -> list[list[int]]:
        return [list(words) for words in struct.iter_unpack("<4x3I", self.raw[0xF0:0x130])]

    @property
    def active_worst_ms(self) -> int:
        return int(max(struct.unpack_from("<12H", self.raw, 0xC0)))

    @property
    def static_worst_ms(self) -> int:
        return int(max(struct.unpack_from("<12H", self.raw, 0x190)))
