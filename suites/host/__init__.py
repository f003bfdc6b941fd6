"""The data paths on the HOST profile. Needs no hardware and no root."""
