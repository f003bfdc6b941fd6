"""Layouts, encodings and rules. Needs no hardware and no root."""
