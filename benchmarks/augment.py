"""Times what colour jitter, flip and erasing add to a crop."""

import json
import sys
from collections.abc import Sequence

from benchmarks.augment_workloads import AUGMENTED_CROP
from benchmarks.contenders import CONTENDERS, OURS
from benchmarks.corpus import build
from benchmarks.options import (
    add_records,
    add_turns,
    make_parser,
    read_photos,
    scratch_folder,
)
from benchmarks.race import race
from benchmarks.report import conditions, describe_conditions, table

_TITLES = ("crop and normalise", "with colour jitter, flip and erasing")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = make_parser("augment", __doc__)
    add_turns(parser, rounds=5, seconds=2.0)
    add_records(parser)
    options = parser.parse_args(arguments)
    photos = read_photos(parser, options.photos, options.records)

    entrants = [(CONTENDERS[OURS], {"more": more}) for more in (False, True)]
    with scratch_folder(options.scratch) as scratch:
        corpus = build(scratch, photos, options.records, tfrecords=False)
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
