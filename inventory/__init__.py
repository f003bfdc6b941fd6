"""Inventory and waiver files: their model and loader."""
