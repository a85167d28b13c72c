"""Datasets whose samples come more or less often: `mix` weighs whole datasets, and `balance` classes or samples."""

from feedline.loading.weighting.balancing import balance
from feedline.loading.weighting.datasets import Weighted
from feedline.loading.weighting.mixing import mix

__all__ = ["Weighted", "balance", "mix"]
