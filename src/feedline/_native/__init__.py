"""The compiled loops. Their source is in native/, and the stubs beside this file describe them."""

from feedline._native._compiled import *  # noqa: F403
