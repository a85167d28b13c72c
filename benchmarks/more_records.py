"""Times feedline on a corpus and on ten times its records: the rate, and the delay until the first batch."""

import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks import tokens
from benchmarks.contenders import CONTENDERS, OURS, ours
from benchmarks.contenders.text import ours as ours_on_text
from benchmarks.corpus import Corpus, build
from benchmarks.lane import Lane
from benchmarks.options import at_least, make_parser, read_photos
from benchmarks.report import conditions, describe_conditions, table
from benchmarks.workloads import WORKLOADS, Batches, Workload

_FACTORS = (1, 10)


def compare(
    workload: Workload, load: Callable[[Corpus, int], Batches], corpora: Sequence[Corpus], rounds: int, seconds: float
) -> list[dict[str, float]]:
    """Medians for each corpus. Every turn opens it anew."""
    turns: list[list[dict[str, float]]] = [[] for _ in corpora]
    for number in range(rounds):
        for corpus, own in list(zip(corpora, turns, strict=True))[:: (-1) ** number]:
            start, lane = time.perf_counter(), Lane(workload, load, corpus)
            lane.take(1)
            own.append({"first_batch_seconds": time.perf_counter() - start} | lane.turn(seconds))
    return [{name: statistics.median(turn[name] for turn in own) for name in own[0]} for own in turns]


def main(arguments: Sequence[str] | None = None) -> int:
    parser = make_parser("more_records", __doc__, ())
    add = parser.add_argument
    add("--rounds", type=at_least(1), default=5, help="turns for each corpus (default: %(default)s)")
    add("--seconds", type=at_least(0.1), default=2.0, help="timed length of a turn (default: %(default)s)")
    add("--records", type=at_least(64), default=2000, help="pictures in the smaller corpus (default: %(default)s)")
    options = parser.parse_args(arguments)
    photos = read_photos(parser, options.photos, options.records)
    courses = (
        (WORKLOADS["crop"], ours.crop, 1, lambda folder, records: build(folder, photos, records, tfrecords=False)),
        (tokens.TEXT, ours_on_text.text, tokens.RECORDS_PER_PICTURE, tokens.build),
    )

    results = []
    for workload, load, scale, make in courses:
        sizes = [options.records * scale * factor for factor in _FACTORS]
        with tempfile.TemporaryDirectory(prefix="feedline-benchmark-", dir=options.scratch) as scratch:
            corpora = [make(Path(scratch, str(records)), records) for records in sizes]
            os.sync()
            timings = compare(workload, load, corpora, options.rounds, options.seconds)
        results += [{"workload": workload.name, "records": n} | each for n, each in zip(sizes, timings, strict=True)]

    report = conditions([CONTENDERS[OURS]]) | {"results": results}
    rows = [
        [each["workload"], f"{each['records']:,}", f"{each['rate']:,.0f}", f"{each['first_batch_seconds']:.3f}"]
        for each in results
    ]
    text = table(["Workload", "Records", "Samples a second", "Seconds to the first batch"], rows)
    print(json.dumps(report, indent=2) if options.json else f"{text}\n\n{describe_conditions(report)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
