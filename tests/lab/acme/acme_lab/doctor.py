from collections.abc import Iterator

from tutti_qual.host.doctor.finding import Finding, Scope, ok, problem


def rack_power(scope: Scope) -> Iterator[Finding]:
    if int(scope.host.vars["feeds"]) < 2:
        yield problem("the host has one power feed", "connect the second")
    else:
        yield ok("the host has two power feeds")
