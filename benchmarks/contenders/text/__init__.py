"""The contenders of the text workload."""
