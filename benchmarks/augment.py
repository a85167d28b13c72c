"""Times what colour jitter, flip and erasing add to a crop."""

import json
import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.augment_workloads import AUGMENTED_CROP
from benchmarks.contenders import CONTENDERS, OURS
from benchmarks.corpus import build
from benchmarks.options import at_least, make_parser, read_photos
from benchmarks.race import race
from benchmarks.report import conditions, describe_conditions, table

_TITLES = ("crop and normalise", "with colour jitter, flip and erasing")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = make_parser("augment", __doc__, ())
    add = parser.add_argument
    add("--rounds", type=at_least(1), default=5, help="turns for each (default: %(default)s)")
    add("--seconds", type=at_least(0.1), default=2.0, help="timed length of a turn (default: %(default)s)")
    add("--records", type=at_least(64), default=2000, help="size of the corpus (default: %(default)s)")
    options = parser.parse_args(arguments)
    photos = read_photos(parser, options.photos, options.records)

    entrants = [(CONTENDERS[OURS], {"more": more}) for more in (False, True)]
    with tempfile.TemporaryDirectory(prefix="feedline-benchmark-", dir=options.scratch) as scratch:
        corpus = build(Path(scratch), photos, options.records, tfrecords=False)
        # Otherwise the kernel would write the corpus to disk during somebody's turn.
        os.sync()
        results = race(entrants, AUGMENTED_CROP.name, corpus, corpus, options.rounds, options.seconds)
    if faults := [result.fault for result in results if result.fault]:
        parser.exit(1, f"{faults[0]}\n")

    rates = {title: result.rate for title, result in zip(_TITLES, results, strict=True)}
    report = conditions([CONTENDERS[OURS]]) | {"rates": rates, "added_share": results[0].rate / results[1].rate - 1}
    rows = table(["Work", "Samples a second"], [[title, f"{rate:,.0f}"] for title, rate in rates.items()])
    text = f"{rows}\n\nThey add {report['added_share']:.1%} to the time of a crop.\n\n{describe_conditions(report)}"
    print(json.dumps(report, indent=2) if options.json else text)
    return 0


if __name__ == "__main__":
    sys.exit(main())
