"""Follows a loader's memory through the crop workload: many epochs of a small corpus, and one of a large one.

The measure is the proportional set size (PSS) of all its processes, which counts a shared page once, without the page
cache, which the kernel takes back at will. It needs Linux.
"""

import json
import re
import statistics
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from benchmarks.contenders import CONTENDERS, OURS, REFERENCE, Contender
from benchmarks.corpus import Corpus, build
from benchmarks.machine import family
from benchmarks.options import at_least, make_parser, read_photos, scratch_folder
from benchmarks.race import LaneError, LaneProcess
from benchmarks.report import conditions, describe_conditions, table
from benchmarks.workloads import CROP_SIDE, WORKLOADS

_WORKLOAD = "crop"
_BATCH_SIZE = WORKLOADS[_WORKLOAD].batch_size
_QUARTERS = 4
_SLOW_STEPS = 2
_SECONDS_BETWEEN_READINGS = 0.1
# Batches in flight come and go, so growth by less than one of them cannot be told from noise.
_BATCH_MEGABYTES = _BATCH_SIZE * 3 * CROP_SIDE**2 * 4 / 1e6


def megabytes(pid: int) -> float:
    kibibytes = 0
    for process in family(psutil.Process(pid)):
        with suppress(OSError):
            rollup = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
            kibibytes += sum(map(int, re.findall(r"^Pss_(?:Anon|Shmem): +(\d+)", rollup, re.MULTILINE)))
    return kibibytes * 1024 / 1e6


def follow(contender: Contender, corpus: Corpus, batches: int) -> tuple[float, list[list[float]]]:
    """MB once the libraries are imported, and readings for each quarter of the run, from the first batch on."""
    settings, quarters = contender.settings(_WORKLOAD), []
    with ThreadPoolExecutor(1) as pool, LaneProcess(contender, settings, _WORKLOAD, corpus) as lane:
        lane.call("take", 0)
        imported = megabytes(lane.pid)
        lane.call("take", 1)
        # As at a first training step, the loop falls behind and every queue fills. Otherwise that happens by chance.
        for _ in range(_SLOW_STEPS):
            lane.call("check", None)
        for quarter in range(_QUARTERS):
            count = (batches - 1 - _SLOW_STEPS + quarter) // _QUARTERS
            taking, readings = pool.submit(lane.call, "take", count, seconds=count), [megabytes(lane.pid)]
            while not taking.done():
                time.sleep(_SECONDS_BETWEEN_READINGS)
                readings.append(megabytes(lane.pid))
            taking.result()
            quarters.append(readings)
    return imported, quarters


def summarise(quarters: Sequence[Sequence[float]]) -> dict[str, Any]:
    """Growth is from the second quarter, since queues and pools fill during the first."""
    medians = [statistics.median(readings) for readings in quarters]
    growth = medians[-1] - medians[1]
    return {"quarters": medians, "peak": max(map(max, quarters)), "growth": growth, "flat": growth < _BATCH_MEGABYTES}


def markdown(report: dict[str, Any]) -> str:
    rows = [
        [
            CONTENDERS[name].title,
            *(
                f"{figure:,.0f}"
                for figure in (run["records"], run["epochs"], run["imported"], *run["quarters"], run["peak"])
            ),
            f"{'yes' if run['flat'] else '**no**'} ({run['growth']:+,.0f})",
        ]
        for name, runs in report["contenders"].items()
        for run in runs
    ]
    header = [
        "PSS in MB",
        "Records",
        "Epochs",
        "After imports",
        "First quarter",
        "Second",
        "Third",
        "Last",
        "Peak",
        "Flat",
    ]
    paragraphs = [
        table(header, rows),
        f"Medians over each quarter of a run of {_WORKLOAD}, for all of a loader's processes, without the page cache. "
        f"Flat means that the last quarter is less than one batch ({_BATCH_MEGABYTES:.0f} MB) above the second.",
        describe_conditions(report),
    ]
    return "\n\n".join(paragraphs)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = make_parser("memory", __doc__, [OURS, REFERENCE])
    add = parser.add_argument
    sizes = at_least((_QUARTERS + 1 + _SLOW_STEPS) * _BATCH_SIZE)
    add("--records", nargs="+", type=sizes, default=[640, 6400], help="default: %(default)s")
    add("--epochs", type=at_least(1), default=20, help="of the smallest corpus (default: %(default)s)")
    options = parser.parse_args(arguments)
    if not psutil.LINUX:
        parser.error("only Linux reports proportional set sizes")
    contenders = [contender for name, contender in CONTENDERS.items() if name in options.contenders]
    for contender in contenders:
        if modules := contender.missing():
            parser.error(f"{contender.title} needs {', '.join(modules)}")
    photos = read_photos(parser, options.photos, min(options.records))

    runs: dict[str, list[dict[str, Any]]] = {contender.name: [] for contender in contenders}
    for records in sorted(set(options.records)):
        epochs = options.epochs if records == min(options.records) else 1
        with scratch_folder(options.scratch) as scratch:
            corpus = build(scratch, photos, records, tfrecords=not runs.keys() <= {OURS, REFERENCE})
            for contender in contenders:
                print(f"following {contender.name} through {records:,} records", file=sys.stderr)
                try:
                    imported, quarters = follow(contender, corpus, epochs * -(-records // _BATCH_SIZE))
                except LaneError as error:
                    parser.exit(1, f"{contender.title} failed: {error}\n")
                run = {"records": records, "epochs": epochs, "imported": imported}
                runs[contender.name].append(run | summarise(quarters))

    report = conditions(contenders) | {"contenders": runs}
    print(json.dumps(report, indent=2) if options.json else markdown(report))
    return 0


if __name__ == "__main__":
    sys.exit(main())
