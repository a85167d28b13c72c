"""Transforms that run the user's code, one sample at a time, on rendered pixels."""
