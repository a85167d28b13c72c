"""`python -m fuzz.races` builds the native module with ThreadSanitizer, and runs fuzz/threaded_work.py on it."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nanobind

from fuzz.building import ROOT, WORK, build, without_random_addresses

_FLAGS = "-fsanitize=thread -O1 -g1"


def main() -> None:
    folder, compiler = WORK / "races", os.environ.get("CXX", "g++")
    options = [f"CMAKE_CXX_COMPILER={compiler}", "CMAKE_BUILD_TYPE=Debug", f"CMAKE_CXX_FLAGS_DEBUG={_FLAGS}"]
    options += [f"Python_EXECUTABLE={sys.executable}", f"nanobind_DIR={nanobind.cmake_dir()}"]
    build(ROOT, folder, options, ["_compiled"])
    runtime = subprocess.check_output([compiler, "-print-file-name=libtsan.so"], text=True).strip()

    with tempfile.TemporaryDirectory() as scratch:
        package = Path(scratch, "feedline")
        shutil.copytree(ROOT / "src" / "feedline", package, ignore=shutil.ignore_patterns("*.so", "__pycache__"))
        shutil.copy(next(folder.glob("_compiled*.so")), package / "_native")
        # With -S, the hook of an editable install cannot put the ordinary module in place of this one.
        settings = {"PYTHONPATH": os.pathsep.join([scratch, *sys.path]), "FEEDLINE_CACHE": f"{scratch}/cache"}
        start = [*without_random_addresses(), "env", f"LD_PRELOAD={runtime}"]
        work = [sys.executable, "-S", "-P", ROOT / "fuzz" / "threaded_work.py"]
        status = subprocess.run([*start, *work], cwd=scratch, env=os.environ | settings).returncode
    print("No race was found." if status == 0 else f"FAILED with status {status}")
    sys.exit(status != 0)


if __name__ == "__main__":
    main()
