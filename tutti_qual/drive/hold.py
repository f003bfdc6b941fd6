"""The kernel's exclusive claim on a drive's disks, which keeps out mounts, swap, md and mkfs."""

import errno
import os
from contextlib import ExitStack

from tutti_native.pci import Bdf
from tutti_native.resource import Resource
from tutti_qual.drive.guard import RefusalError
from tutti_qual.host.drives import describe


class Hold(Resource):
    """Every namespace, until `close` or the end of the process."""

    def __init__(self, bdf: Bdf) -> None:
        self.disks = describe(bdf).namespaces
        with ExitStack() as stack:
            for disk in self.disks:
                try:
                    stack.callback(os.close, os.open(disk.path, os.O_RDONLY | os.O_EXCL))
                except OSError as error:
                    taken = "something else claimed it" if error.errno == errno.EBUSY else ""
                    cause = f"{disk.path} cannot be held: {taken or error.strerror}."
                    raise RefusalError(bdf, f"{cause} Find its user and stop it.") from None
            self._stack = stack.pop_all()

    def close(self) -> None:
        self._stack.close()
