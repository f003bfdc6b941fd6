"""Inventory files, their loader, and discovery of what a host has."""
