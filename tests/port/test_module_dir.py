"""`--module-dir` takes the folder of the module, or one of Tutti's folders above it."""

import os

import pytest

from tutti_native.errors import SetupError
from tutti_qual.drive.module import module_folder


@pytest.mark.parametrize("below", ["", "module", "build/module", "build/cuda-module/module"])
def test_a_module_is_found_below_a_build_or_a_checkout(tree, below):
    tree.write(os.path.join(below, "snvme.ko"), "")
    assert module_folder(tree.root) == tree.root / below


def test_two_builds_of_the_module_are_not_chosen_between(tree):
    for preset in ("cuda-module", "maca-module"):
        tree.write(f"build/{preset}/module/snvme.ko", "")
    with pytest.raises(SetupError, match="more than one"):
        module_folder(tree.root / "build")
