"""Tests of tutti-qual itself."""
