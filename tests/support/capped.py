"""Running a few lines in a process that has little memory, processor time and disk."""

import os
import subprocess
import sys

_PROGRAM = """
import resource, sys, warnings
import numpy as np
import feedline as fl
from feedline import collate as C, transforms as T

for cap, most in [(resource.RLIMIT_DATA, 600 << 20), (resource.RLIMIT_CPU, 10), (resource.RLIMIT_FSIZE, 200 << 20)]:
    resource.setrlimit(cap, (most, most))
sys.tracebacklimit = 6
warnings.simplefilter("ignore", UserWarning)
for code in sys.argv[1:]:
    try:
        print(repr(eval(code)))
    except (fl.DataError, fl.UsageError) as error:
        print(f"{type(error).__name__}: {error}".replace("\\n", " "))
"""


def outcomes(folder, *expressions, **settings):
    """Each expression's repr or its refusal. Any other error, or reaching a cap, fails the test."""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "FEEDLINE_CACHE": str(folder / "cache")} | settings
    command = [sys.executable, "-c", _PROGRAM, *expressions]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    lines = done.stdout.splitlines()
    assert done.returncode == 0, f"{expressions[len(lines) :][:1]} ended with {done.returncode}:\n{done.stderr}"
    assert len(lines) == len(expressions)
    return lines


def assert_refused(folder, expressions, *words, **settings):
    """Every expression raises a DataError that holds all the words."""
    for expression, outcome in zip(expressions, outcomes(folder, *expressions, **settings), strict=True):
        assert outcome.startswith("DataError"), f"{expression} gave {outcome:.300}"
        assert all(word in outcome for word in words), f"{expression} gave {outcome:.300}"
