"""Tests that never bind, never write and never change what another process set up."""
