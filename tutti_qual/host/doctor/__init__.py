"""Pre-flight checks of a host. They only read."""
