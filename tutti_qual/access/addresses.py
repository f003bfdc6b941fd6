"""Finding a block address that loses its high bits on the way to the drive."""


def confusable(top: int, lowest: int = 0) -> list[int]:
    """`top`, and each block down to `lowest` that lies a power of two below it.

    However many bits an address is cut to, two of these become one. So writing them all and then
    reading them all shows the cut, even if writes and reads are cut alike.
    """
    return [top, *(top - (1 << bit) for bit in range((top - lowest).bit_length()))]
