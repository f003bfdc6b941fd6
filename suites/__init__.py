"""The qualification tests, a folder per marker."""
