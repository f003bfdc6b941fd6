"""Checks of a Tutti checkout and build. They are collected only when one is given."""
