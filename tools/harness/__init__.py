"""Drives the real programs, for the demo, the benchmarks and the tests."""
