"""Follows a loader's memory through one epoch of the crop workload, on a small corpus and on a large one.

The measure is the proportional set size (PSS) of all its processes, which counts a shared page once. It needs Linux.
"""

import json
import statistics
import sys
import tempfile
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
from benchmarks.options import at_least, make_parser, read_photos
from benchmarks.race import LaneError, LaneProcess
from benchmarks.report import conditions, describe_conditions, table
from benchmarks.workloads import CROP_SIDE, WORKLOADS

_WORKLOAD = "crop"
_BATCH_SIZE = WORKLOADS[_WORKLOAD].batch_size
_QUARTERS = 4
_SECONDS_BETWEEN_READINGS = 0.05
# Batches in flight come and go, so growth by less than one of them cannot be told from noise.
_BATCH_MEGABYTES = _BATCH_SIZE * 3 * CROP_SIDE**2 * 4 / 1e6


def megabytes(pid: int) -> float:
    total = 0
    for process in family(psutil.Process(pid)):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total / 1e6


def follow_epoch(contender: Contender, corpus: Corpus, records: int) -> list[list[float]]:
    """Readings in MB for each quarter of an epoch, from the first batch on."""
    batches = -(-records // _BATCH_SIZE) - 1
    settings, quarters = contender.settings(_WORKLOAD), []
    with ThreadPoolExecutor(1) as pool, LaneProcess(contender, settings, _WORKLOAD, corpus) as lane:
        lane.call("take", 1)
        for quarter in range(_QUARTERS):
            count = (batches + quarter) // _QUARTERS
            taking, readings = pool.submit(lane.call, "take", count, seconds=count), [megabytes(lane.pid)]
            while not taking.done():
                time.sleep(_SECONDS_BETWEEN_READINGS)
                readings.append(megabytes(lane.pid))
            taking.result()
            quarters.append(readings)
    return quarters


def summarise(quarters: Sequence[Sequence[float]]) -> dict[str, Any]:
    """Growth is from the second quarter, since queues and pools fill during the first."""
    medians = [statistics.median(readings) for readings in quarters]
    growth = medians[-1] - medians[1]
    return {"quarters": medians, "peak": max(map(max, quarters)), "growth": growth, "flat": growth < _BATCH_MEGABYTES}


def markdown(report: dict[str, Any]) -> str:
    rows, trends = [], []
    for name, runs in report["contenders"].items():
        title, small, large = CONTENDERS[name].title, runs[0], runs[-1]
        for run in runs:
            sizes = [f"{size:,.0f}" for size in (*run["quarters"], run["peak"])]
            verdict = f"{'yes' if run['flat'] else '**no**'} ({run['growth']:+,.0f})"
            rows.append([title, f"{run['records']:,}", *sizes, verdict])
        if large is not small:
            change = large["quarters"][-1] - small["quarters"][-1]
            trends.append(f"{title}: {change:+,.0f} MB from {small['records']:,} records to {large['records']:,}.")
    paragraphs = [
        table(["PSS in MB", "Records", "First quarter", "Second", "Third", "Last", "Peak", "Flat"], rows),
        f"Medians over each quarter of one epoch of {_WORKLOAD}, for all of a loader's processes. "
        f"Flat means that the last quarter is less than one batch ({_BATCH_MEGABYTES:.0f} MB) above the second.",
        *trends,
        describe_conditions(report),
    ]
    return "\n\n".join(paragraphs)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = make_parser("memory", __doc__, [OURS, REFERENCE])
    sizes = at_least((_QUARTERS + 1) * _BATCH_SIZE)
    parser.add_argument("--records", nargs="+", type=sizes, default=[2000, 20_000], help="default: %(default)s")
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
        with tempfile.TemporaryDirectory(prefix="feedline-benchmark-", dir=options.scratch) as scratch:
            corpus = build(Path(scratch), photos, records, tfrecords=not runs.keys() <= {OURS, REFERENCE})
            for contender in contenders:
                print(f"following {contender.name} through {records:,} records", file=sys.stderr)
                try:
                    quarters = follow_epoch(contender, corpus, records)
                except LaneError as error:
                    parser.exit(1, f"{contender.title} failed: {error}\n")
                runs[contender.name].append({"records": records} | summarise(quarters))

    report = conditions(contenders) | {"contenders": runs}
    print(json.dumps(report, indent=2) if options.json else markdown(report))
    return 0


if __name__ == "__main__":
    sys.exit(main())
