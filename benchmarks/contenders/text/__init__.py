"""The contenders of the text workload. Only their own processes import this."""

from benchmarks.tokens import TEXT
from benchmarks.workloads import WORKLOADS

# The workload needs a corpus of its own, so it stays out of the table everywhere else.
WORKLOADS[TEXT.name] = TEXT
