"""Building and starting programs with sanitizers."""

import functools
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
WORK = ROOT / "build" / "fuzz"
_SOURCE = ROOT / "fuzz" / "native"

NATIVE_TARGETS = sorted(path.stem for path in (_SOURCE / "targets").glob("*.cpp"))


def build(source: Path, folder: Path, options: Sequence[str], targets: Sequence[str]) -> None:
    """`options` are CMake's, without their -D."""
    generator = ["-G", "Ninja"] if shutil.which("ninja") else []
    for command in (
        ["cmake", "-S", source, "-B", folder, *generator, *(f"-D{option}" for option in options)],
        ["cmake", "--build", folder, "--parallel", str(os.cpu_count() or 1), "--target", *targets],
    ):
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        if done.returncode != 0:
            sys.exit(done.stdout)


def for_libfuzzer(targets: Sequence[str]) -> Path:
    if (clang := shutil.which("clang++")) is None:
        sys.exit("libFuzzer needs clang and its runtimes: apt-get install clang libclang-rt-dev llvm")
    build(_SOURCE, WORK / "libfuzzer", [f"CMAKE_CXX_COMPILER={clang}", "FEEDLINE_LIBFUZZER=ON"], targets)
    return WORK / "libfuzzer"


def for_replay(targets: Sequence[str]) -> Path:
    build(_SOURCE, WORK / "replay", [], targets)
    return WORK / "replay"


def for_aarch64(targets: Sequence[str]) -> Path:
    """Without sanitizers, which do not run under an emulator."""
    if not (shutil.which("aarch64-linux-gnu-g++") and shutil.which("qemu-aarch64")):
        sys.exit("this needs a cross compiler and an emulator: apt-get install g++-aarch64-linux-gnu qemu-user")
    options = ["CMAKE_SYSTEM_NAME=Linux", "CMAKE_SYSTEM_PROCESSOR=aarch64", "CMAKE_CXX_COMPILER=aarch64-linux-gnu-g++"]
    build(_SOURCE, WORK / "aarch64", [*options, "FEEDLINE_SANITIZE=OFF", "FEEDLINE_WERROR=ON"], targets)
    return WORK / "aarch64"


@functools.cache
def without_random_addresses() -> list[str]:
    """A prefix for a command, where one works. Older sanitizers crash at the random addresses of newer kernels."""
    prefix = ["setarch", platform.machine(), "--addr-no-randomize"]
    works = shutil.which("setarch") and subprocess.run([*prefix, "true"], capture_output=True).returncode == 0
    return prefix if works else []
