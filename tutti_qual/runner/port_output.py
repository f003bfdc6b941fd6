"""Writes a port's findings into the run's folder, once the verdict on them is known."""

import pytest

from tutti_native.errors import SetupError
from tutti_qual.portcheck import worklist
from tutti_qual.portcheck.checkout import Finding
from tutti_qual.reports import layout
from tutti_qual.reports.run import writing
from tutti_qual.runner.ids import qualified_id
from tutti_qual.runner.state import RUN, SITE


def write_findings(session: pytest.Session) -> list[str]:
    """Returns the lines for the terminal."""
    config, cases = session.config, _cases(session)
    run = config.stash[RUN]
    results = [
        x for host in run.record.hosts.values() for x in host.results.values() if x.id in cases
    ]
    failing = {each.id: each for each in results if each.outcome in ("failed", "waived")}
    waived = {test for test, each in failing.items() if each.outcome == "waived"}
    found = worklist.causes({test: cases[test] for test in cases if test in failing}, waived)
    not_run = list(dict.fromkeys(each.reason for each in results if each.outcome == "not_run"))
    gaps = [f"some checks did not run: {reason}" for reason in not_run]
    with writing(run.folder):
        text = "\n".join([*worklist.work_list(found, whole=True), *gaps]) or "nothing to mend"
        (run.folder / layout.PORT_WORK_LIST).write_text(f"{text}\n", errors="replace")
        sarif = worklist.sarif(found, config.stash[SITE].tutti_src, not_run)
        (run.folder / layout.PORT_SARIF).write_text(sarif)
    lines = list(worklist.work_list(found, whole=False))
    if lines:
        lines.append(
            f"in full: {run.folder / layout.PORT_WORK_LIST}, and {layout.PORT_SARIF} beside it"
        )
    if file := config.option.write_waivers:
        reasons = {test: each.reason.strip().partition("\n")[0] for test, each in failing.items()}
        reasons |= {
            test: cases[test][0].text for test in failing if cases[test] and test not in waived
        }
        try:
            file.write_text(worklist.waivers(reasons))
        except OSError as error:
            raise SetupError(f"cannot write {file}: {error.strerror}. Name another.") from None
        lines.append(f"wrote {len(reasons)} waivers. To use them, give --waivers {file}")
    return lines


def _cases(session: pytest.Session) -> dict[str, list[Finding]]:
    """Each port test's findings. A ctest case or a criterion has none."""
    base, found = session.config.invocation_params.dir.resolve(), {}
    for item in session.items:
        if item.get_closest_marker("port_cases") and isinstance(item, pytest.Function):
            case = item.callspec.params["case"]
            found[qualified_id(item, base)] = case if isinstance(case, list) else []
    return found
