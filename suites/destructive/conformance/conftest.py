from ...safe.conformance.holding import keep, memory, page
from .probes import huge_page, queues

__all__ = ["huge_page", "keep", "memory", "page", "queues"]
