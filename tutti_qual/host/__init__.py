"""What a machine has and how it is doing. Nothing here imports pytest."""
