"""/dev/snvm_control: nodes and binding."""

from collections.abc import Iterator
from contextlib import contextmanager

from tutti_native.pci import Bdf
from tutti_native.snvme import abi
from tutti_native.snvme.abi import Ioctl
from tutti_native.snvme.formats import require_before_bind
from tutti_native.snvme.raw import Node


class Control(Node):
    """The control node. Closing it undoes nothing: nodes and bindings belong to the module.

    This class applies no safety rule. `bind` takes the drive from whichever driver has it.
    """

    def __init__(self, path: str = abi.CONTROL_PATH) -> None:
        super().__init__(path)

    def create(self, bdf: Bdf) -> int:
        """Make the drive's node unless it exists, and return N of /dev/ssnvmeN."""
        argument = abi.pci_address(bdf)
        self.call(Ioctl.CHRDEV_CREATE, argument, bdf)
        return int(argument.domain)

    def remove(self, bdf: Bdf) -> None:
        self.call(Ioctl.CHRDEV_REMOVE, abi.pci_address(bdf), bdf)

    def bind(self, bdf: Bdf) -> None:
        """Start-up may go on after this returns: call `Device.wait_ready` next."""
        self.call(Ioctl.DEVICE_BIND, abi.pci_address(bdf), bdf)

    def unbind(self, bdf: Bdf) -> None:
        """Leaves the drive with no driver."""
        self.call(Ioctl.DEVICE_UNBIND, abi.pci_address(bdf), bdf)

    @contextmanager
    def created(self, bdf: Bdf) -> Iterator[int]:
        """`create`, then `remove`, which also removes a node that someone else made."""
        index = self.create(bdf)
        try:
            yield index
        finally:
            self.remove(bdf)

    @contextmanager
    def bound(self, bdf: Bdf) -> Iterator[None]:
        """`bind`, then `unbind`. A format that user queues cannot serve is refused first."""
        require_before_bind(bdf)
        self.bind(bdf)
        try:
            yield
        finally:
            self.unbind(bdf)
