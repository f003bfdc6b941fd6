"""The rules of the snvme ABI that can be checked without a bind, and helpers for the rest."""
