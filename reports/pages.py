"""The templates of the overview and of a host's page."""

import functools
import re
from collections.abc import Mapping

import jinja2
from markupsafe import Markup, escape

from tutti_qual.reports.charts import judged_charts, rounds_chart
from tutti_qual.reports.culprit import side_by_side
from tutti_qual.reports.facts import provenance_of
from tutti_qual.reports.rows import link_to
from tutti_qual.reports.text import counted, figure, headline, moment, tally


def render(template: str, values: Mapping[str, object]) -> str:
    return _environment().get_template(template).render(values)


def _with_code(text: str) -> Markup:
    """Messages set a command between backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tutti_qual.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
        auto_reload=False,
    )
    helpers = counted, figure, headline, moment, tally, link_to
    for each in (*helpers, judged_charts, rounds_chart, side_by_side, provenance_of):
        environment.filters[each.__name__] = each
    environment.filters["with_code"] = _with_code
    return environment
