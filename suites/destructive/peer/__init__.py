"""Peer-to-peer DMA with the stand-in GPU."""
