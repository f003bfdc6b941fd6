"""Queues on the kernel's own driver, through io_uring or Linux AIO. Nothing is loaded or bound."""

from tutti_native.stock.queues import Engine, StockDisk, StockIo, StockQueues

__all__ = ["Engine", "StockDisk", "StockIo", "StockQueues"]
