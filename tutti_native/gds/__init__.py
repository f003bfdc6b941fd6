"""GPUDirect Storage: the vendors' libraries, a read engine on them, and proof of a read's path."""
