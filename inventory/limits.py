"""Limits on measurements, as a host, a drive and a baseline write them."""

from tutti_qual.inventory import fields
from tutti_qual.inventory.document import Node
from tutti_qual.inventory.fields import shown
from tutti_qual.inventory.model import Limit
from tutti_qual.inventory.source import Problem


def read_limits(node: Node, key: str) -> dict[str, Limit]:
    limits = {}
    for name, child in fields.mapping(node, key).items():
        what = f"the limit on {shown(name)}"
        limit = Limit(**fields.record(child, what, {"min": fields.number, "max": fields.number}))
        if limit == Limit():
            raise Problem(child.key_line, f"{what} needs a min or a max.")
        if limit.min is not None and limit.max is not None and limit.min > limit.max:
            raise Problem(child.key_line, f"{what} has its min above its max. Swap them.")
        limits[name] = limit
    return limits
