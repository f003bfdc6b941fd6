"""The tutti-qual command and its pytest entry point.

PYTEST_DONT_REWRITE: the command is imported before pytest starts.
"""
