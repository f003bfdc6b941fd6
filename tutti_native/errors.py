"""The errors that every layer shares, and the failure categories that reports group by."""

DATA_CORRUPTION = "data corruption"
KERNEL_DEFECT = "kernel defect"
ABI_MISMATCH = "ABI mismatch"
HOST_SETUP = "host set-up"
LIMIT_MISSED = "limit missed"
CATEGORIES = (DATA_CORRUPTION, KERNEL_DEFECT, ABI_MISMATCH, HOST_SETUP, LIMIT_MISSED)


class QualError(Exception):
    """An error whose text is written for the user: the cause, then the next step."""

    category: str = ""
    # False where the error is about the host, and only surfaces in whichever test was running.
    waivable: bool = True
    # The subjects at fault, if not only the running test's, for which an empty name stands.
    blames: tuple[str, ...] = ()


class SetupError(QualError):
    """The host lacks something, or a drive was refused.

    Raised from a fixture, it makes the test `not_run` and is shown once, with no traceback.
    """

    category = HOST_SETUP


class DeadlineError(QualError, TimeoutError):
    """A wait ran out. The text says what was awaited."""


class StuckError(DeadlineError):
    """A call into the kernel has not returned, so whatever it holds cannot be cleaned up."""

    category = KERNEL_DEFECT
