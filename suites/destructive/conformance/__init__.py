"""The rules of the snvme ABI that need a bind, or a change to the drive's state."""
