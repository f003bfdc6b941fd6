from ...safe.conformance.holding import keep, memory, page
from ..conformance.probes import queues

__all__ = ["keep", "memory", "page", "queues"]
