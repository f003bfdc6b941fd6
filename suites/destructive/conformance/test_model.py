"""Random sequences of calls, held against a model of the ABI."""

import allure
import pytest

from ...safe.conformance import expect
from ...safe.conformance.holding import abi_rule

pytestmark = [pytest.mark.destructive, pytest.mark.once, pytest.mark.module_wide, abi_rule]


@pytest.mark.hazard
def test_random_calls_agree_with_the_model(drive, bound, site, tmp_path, huge_pages):
    from . import model  # Hypothesis takes seconds to import in a guest

    huge_pages(model.HUGE_PAGES)
    answers = model.explore(drive, site.seed, tmp_path)
    allure.attach("\n".join(f"{call}: {n}" for call, n in sorted(answers.items())), "answers")
    lost = [f"{call} ({n} times)" for call, n in answers.items() if call.startswith(model.LOST)]
    expect.that("the maps of one file while another changed", not lost, "all kept", ", ".join(lost))
    wanted = {"create 0", "map 0", "unmap 0", "add 0", "destroy 0", "spared DATA at a close"}
    missed = f"none of {sorted(wanted - answers.keys())}. Choose another with --seed"
    expect.that(f"seed {site.seed}", wanted <= answers.keys(), "each kind of success", missed)
