"""The benchmarks behind tools/bench. docs/performance.md gives their method."""
