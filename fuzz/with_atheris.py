"""`python -m fuzz.with_atheris TARGET [libFuzzer's arguments]` runs a Python target as a libFuzzer program."""

import sys
import tempfile
from pathlib import Path

import atheris


def main() -> None:
    with atheris.instrument_imports(include=["feedline"]):
        from fuzz.packs import TARGETS
    # libFuzzer ends the process itself, so the caller removes the temporary folder.
    target = TARGETS[sys.argv.pop(1)](Path(tempfile.mkdtemp()))
    atheris.Setup(sys.argv, lambda data: target.check(data))
    atheris.Fuzz()


if __name__ == "__main__":
    main()
