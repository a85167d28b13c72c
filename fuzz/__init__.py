"""Fuzzers and sanitizer runs. docs/reliability.md says how to run them."""
