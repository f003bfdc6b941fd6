"""How fast a drive is through user queues, and whether it stays correct under load."""
