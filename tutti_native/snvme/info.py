"""What GET_DEV_INFO says."""

from typing import NamedTuple

from tutti_native.snvme._snvme import ffi
from tutti_native.snvme.abi import Struct


class DeviceInfo(NamedTuple):
    """The fields of nvm_ioctl_dev, uninterpreted."""

    nr_user_q: int
    start_cq_idx: int
    dstrd: int  # modules disagree on its meaning: take the stride from CAP
    max_data_size: int
    block_size: int
    disk_name: str
    q_depth: int
    bar0_size: int
    max_user_qid: int
    max_queues_per_group: int
    sgl_supported: int
    abi_version: int
    capabilities: int

    @classmethod
    def parse(cls, struct: Struct) -> "DeviceInfo":
        fields = {name: getattr(struct, name) for name in cls._fields}
        fields["disk_name"] = ffi.string(struct.disk_name).decode(errors="replace")
        return cls(**fields)

    @property
    def user_qids(self) -> range:
        return range(self.start_cq_idx, self.max_user_qid + 1)

    @property
    def sgl(self) -> bool:
        return bool(self.sgl_supported & 3)

    @property
    def disk(self) -> str:
        """The path of namespace 1's block device, as the module names it."""
        return f"/dev/{self.disk_name}"
