"""Tests that bind a scratch target and overwrite it."""
