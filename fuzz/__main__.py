"""Build the fuzz targets, run them side by side, and print what each did. The status is 1 after any finding.

Each target's corpus, log and findings stay in build/fuzz/TARGET, and the next run goes on from that corpus.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from fuzz import building, packs
from fuzz.seeds import write_seeds

_ALL = sorted([*building.NATIVE_TARGETS, *packs.TARGETS])
_LIBFUZZER_FLAGS = ("-max_len=8192", "-timeout=60", "-rss_limit_mb=2048", "-print_final_stats=1")
_EMULATOR = ("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu")


@dataclass(frozen=True)
class Outcome:
    target: str
    passed: bool
    cpu_seconds: float
    log: Path

    def last(self, pattern: str) -> str:
        numbers = re.findall(pattern, self.log.read_text(errors="replace"))
        return f"{int(numbers[-1]):,}" if numbers else "-"

    def row(self) -> str:
        executions, edges = self.last(r"number_of_executed_units: (\d+)"), self.last(r" cov: (\d+)")
        skipped = re.search("SKIPPED: .*", self.log.read_text(errors="replace"))
        result = f"FAILED: {self.log}" if not self.passed else skipped[0] if skipped else "no finding"
        return f"| {self.target} | {executions} | {edges} | {self.cpu_seconds:.0f} | {result} |"


def command_for(target: str, programs: Path, options: argparse.Namespace) -> list[str | Path]:
    folder = building.WORK / target
    seeds = write_seeds(target, folder / "seeds")
    if options.replay:
        return [*(_EMULATOR if options.aarch64 else ()), programs / target, str(options.replay), *seeds]
    (folder / "corpus").mkdir(exist_ok=True)
    program = [sys.executable, "-m", "fuzz.with_atheris", target] if target in packs.TARGETS else [programs / target]
    return [*program, f"-max_total_time={options.seconds}", *_LIBFUZZER_FLAGS, "corpus", "seeds"]


def run(target: str, command: list[str | Path]) -> Outcome:
    folder = building.WORK / target
    command = [*building.without_random_addresses(), *command]
    in_memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(dir=in_memory) as scratch, (folder / "log").open("w") as log:
        path = os.pathsep.join(filter(None, [str(building.ROOT), os.environ.get("PYTHONPATH")]))
        settings = {"TMPDIR": scratch, "PYTHONPATH": path, "UBSAN_OPTIONS": "print_stacktrace=1"}
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, env=os.environ | settings)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    return Outcome(target, process.returncode == 0, usage.ru_utime + usage.ru_stime, folder / "log")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"any of {', '.join(_ALL)}; all by default")
    parser.add_argument("--seconds", type=int, default=60, help="how long each target runs")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="how many run at once")
    parser.add_argument("--replay", type=int, metavar="RUNS", help="no libFuzzer: the seeds, and RUNS fixed mutations")
    parser.add_argument("--aarch64", action="store_true", help="with --replay: cross-compile, and run under QEMU")
    options = parser.parse_args()
    known = building.NATIVE_TARGETS if options.replay else _ALL
    if not set(options.targets) <= set(known):
        parser.error(f"the targets are {', '.join(known)}")
    if options.seconds < 1 or (options.aarch64 and not options.replay):
        parser.error("--seconds is 1 or more, and --aarch64 needs --replay")
    options.targets = options.targets or known
    return options


def main() -> None:
    options = parse_options()
    native = [target for target in options.targets if target in building.NATIVE_TARGETS]
    replaying = building.for_aarch64 if options.aarch64 else building.for_replay
    programs = (replaying if options.replay else building.for_libfuzzer)(native) if native else building.WORK
    commands = [command_for(target, programs, options) for target in options.targets]

    print("| Target | Executions | Edges covered | CPU seconds | Result |\n|---|---|---|---|---|", flush=True)
    failed = []
    with ThreadPoolExecutor(options.jobs) as pool:
        for outcome in pool.map(run, options.targets, commands):
            print(outcome.row(), flush=True)
            failed += [] if outcome.passed else [outcome]
    for outcome in failed:
        print(f"\n{outcome.log}:", *outcome.log.read_text(errors="replace").splitlines()[-60:], sep="\n")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
