"""Benchmarks. docs/benchmarks.md has their commands and current figures."""
