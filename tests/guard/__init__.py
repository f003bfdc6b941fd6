"""The parts of the guard that need neither root nor a drive."""
