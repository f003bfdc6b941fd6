"""Holders of a drive that take no exclusive claim. ../test_guard.py runs these in a VM."""
