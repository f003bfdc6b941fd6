"""Random sequences of calls, held against a model of the ABI."""

import allure
import pytest

from ...safe.conformance.holding import abi_rule

pytestmark = [pytest.mark.destructive, pytest.mark.once, pytest.mark.module_wide, abi_rule]


@pytest.mark.hazard
def test_random_calls_agree_with_the_model(drive, bound, site, tmp_path, huge_pages):
    from . import model  # Hypothesis takes seconds to import in a guest

    huge_pages(model.HUGE_PAGES)
    answers = model.explore(drive, site.seed, tmp_path)
    allure.attach("\n".join(f"{call}: {n}" for call, n in sorted(answers.items())), "answers")
    missed = {"create 0", "map 0", "unmap 0", "add 0", "destroy 0"} - answers.keys()
    assert not missed, f"seed {site.seed} never got these answers. Choose another with --seed."
