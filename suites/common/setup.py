"""What the tests of the set-up share. Each check's own verdict is a `doctor::` result."""

from tutti_qual.host.doctor.checks import STOPPED


def expect_examined(findings):
    stopped = [f"{name}: {each.text}" for name, each in findings if each.text.startswith(STOPPED)]
    assert findings and not stopped, (
        f"the doctor was to run every check, but {'; '.join(stopped) or 'it found nothing'}. "
        "Run `tutti-qual doctor` as root on the host."
    )
