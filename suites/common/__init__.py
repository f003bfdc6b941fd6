"""Checks that more than one suite runs, each in its own setting."""

import pkgutil

import pytest

pytest.register_assert_rewrite(
    *(each.name for each in pkgutil.iter_modules(__path__, f"{__name__}."))
)
