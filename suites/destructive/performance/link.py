"""The one verdict on bandwidth that needs no limits."""

# Packet overhead takes 10 to 20 % of a link, and sound drives read at 70 to 90 % of it. A link
# that lost half its lanes or a generation cannot reach a half.
LEAST_SHARE = 0.5


def complaint(mib_s: float, trained: float, possible: float) -> str:
    """What is wrong with this read bandwidth, given the MiB/s that the link carries and could."""
    if mib_s > trained:
        return (
            "that is more than the link can carry, so the data did not cross it, or a hypervisor "
            "misreports the link"
        )
    if mib_s >= LEAST_SHARE * possible:
        return ""
    if trained < possible:
        return "the link trained below its ability. Reseat the drive, and check its cable and slot"
    return (
        f"that is under {LEAST_SHARE:.0%} of the link. Check the drive's temperature, power state "
        "and firmware; if this model is rated no higher, waive this test"
    )
