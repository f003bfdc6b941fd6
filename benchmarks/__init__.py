"""Ours beside a peer, as ratios from one run."""
