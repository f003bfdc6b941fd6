"""Holds a host's figures against a baseline, and says whether the baseline covered the host."""

import difflib
from collections.abc import Callable, Iterator
from dataclasses import replace

from tutti_native.errors import HOST_SETUP, LIMIT_MISSED
from tutti_qual.inventory.baseline import Baseline
from tutti_qual.inventory.model import Limit
from tutti_qual.reports.limits import BASELINE_CHECK, limits_of
from tutti_qual.reports.model import HostRecord, Measurement, Result, join_parts
from tutti_qual.reports.parts import Parts, example_name, general_name
from tutti_qual.reports.scales import scale_of
from tutti_qual.reports.text import counted


def limit_on(figure: Measurement, baseline: Baseline, parts: Parts) -> Limit | None:
    limits = baseline.limits(parts.source(figure).model, figure.emulated) or {}
    return limits.get(figure.name) or limits.get(general_name(figure.name))


class Coverage:
    """How much of a host a baseline has spoken for, over all the runs into its folder."""

    def __init__(self, host: HostRecord, baseline: Baseline) -> None:
        self._host, self._baseline = host, baseline
        self._held = 0
        self._missed: list[str] = []
        self._unlisted: dict[tuple[str, bool], None] = {}
        self._rated: dict[str, bool] = {}  # whether a limit applied to any figure of each model
        self._measured: dict[tuple[str, bool], set[str]] = {}
        parts, own = Parts(host), limits_of(host)
        for figure in host.measurements:
            model = parts.source(figure).model, figure.emulated
            self._measured.setdefault(model, set()).update([figure.name, general_name(figure.name)])
            limit = limit_on(figure, baseline, parts)
            if self._is_due(figure) and baseline.limits(*model) is not None:
                self._rated[model[0]] = self._rated.get(model[0], False) or bool(limit)
            if limit:
                if own.keys().isdisjoint([(figure.name, figure.target), (figure.name, None)]):
                    self._hold(figure, limit)
            elif baseline.limits(*model) is None and self._is_due(figure):
                self._unlisted[model] = None

    def _is_due(self, figure: Measurement) -> bool:
        """A real host also measures stand-ins, for which nobody expects a limit."""
        return scale_of(figure.name, figure.unit).learnt and figure.emulated == self._host.emulated

    def _hold(self, figure: Measurement, limit: Limit) -> None:
        self._held += 1
        is_new = (figure.limit_min, figure.limit_max) != (limit.min, limit.max)
        if is_new and replace(figure, limit_min=limit.min, limit_max=limit.max).missed:
            where = f" on {figure.target}" * bool(figure.target)
            self._missed.append(f"{figure.name}{where}")

    def unlimited(self) -> list[str]:
        """The models that it lists, and for whose measured figures it has no limit."""
        return [model for model, is_limited in self._rated.items() if not is_limited]

    def unmeasured(self) -> list[str]:
        """The names of its limits, on this host's models, that nothing was held against."""
        return [
            name
            for model, measured in self._measured.items()
            for name in self._baseline.limits(*model) or ()
            if name not in measured
        ]

    def result(self, can_be_measured: Callable[[str], bool]) -> Result:
        """It passes only if the baseline reached every model. Each test answers for its figures."""
        outcome, category = "failed", HOST_SETUP
        problems = [*self._mistakes(can_be_measured)]
        if self._missed:
            category = LIMIT_MISSED
            problems.append(
                f"{counted(len(self._missed), 'figure')} from an earlier run into this folder "
                f"missed the baseline, such as {self._missed[0]}. Run those tests again."
            )
        if not problems and not self._held:
            if self._host.cause or self._host.counts["not_run"]:
                outcome, category = "not_run", ""
            problems.append(
                "the baseline applied to nothing: no test measured a figure that it limits. "
                "Run the level that it was learnt from, or leave out --baseline."
            )
        if problems:
            return Result(BASELINE_CHECK, None, "", outcome, join_parts(problems), category)
        held = f"{counted(self._held, 'figure')} held against {self._baseline}"
        return Result(BASELINE_CHECK, None, "", "passed", held)

    def _mistakes(self, can_be_measured: Callable[[str], bool]) -> Iterator[str]:
        for model, emulated in self._unlisted:
            yield self._why_unlisted(model, emulated)
        measured = {name for names in self._measured.values() for name in names}
        for name in self.unmeasured():
            if name in measured or not can_be_measured(example_name(name)):
                near = difflib.get_close_matches(name, measured - {name}, 1)
                advice = f"Did you mean {near[0]}?" if near else "measurements.csv lists the names."
                advice = "It stands under the wrong model." if name in measured else advice
                yield f"the baseline's limit on {name} names no measurement of its model. {advice}"

    def _why_unlisted(self, model: str, emulated: bool) -> str:
        if not model:
            return "a device's model could not be read, so no baseline applies. Check its driver."
        listed = self._baseline.emulated if emulated else self._baseline.models
        lead = f"the baseline has no limits for {'an emulated ' * emulated}{model}."
        if not listed:
            return f"{lead} Emulated and real figures set no limits for each other. Learn another."
        return (
            f"{lead} It lists {', '.join(listed)}. Correct the name, learn a baseline for this "
            f'model, or add the line "{model}": {{}} to accept it without limits.'
        )
