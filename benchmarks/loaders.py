"""Times feedline and its peers in turns, on the same bytes, after checking that each delivers the same batch."""

import json
import os
import statistics
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks import card
from benchmarks.contenders import CONTENDERS, Contender, Settings
from benchmarks.corpus import Corpus, build, card_photo
from benchmarks.options import at_least, make_parser, read_photos
from benchmarks.race import race
from benchmarks.report import conditions, describe_settings, markdown, summarise
from benchmarks.workloads import WORKLOADS

_TUNING_ROUNDS = 2


def tune(contender: Contender, workload: str, corpus: Corpus, cards: Corpus, seconds: float) -> Settings:
    """The fastest of its candidate settings, in a short race between them."""
    if len(contender.candidates) == 1:
        return contender.candidates[0]
    entrants = [(contender, settings) for settings in contender.candidates]
    results = race(entrants, workload, corpus, cards, _TUNING_ROUNDS, seconds)
    for result in results:
        outcome = result.fault or f"{result.rate:,.0f} a second, {statistics.median(result.cpu_ms):.3g} CPU ms each"
        print(f"{workload}, {contender.name}, {describe_settings(result.settings)}: {outcome}", file=sys.stderr)
    return max(results, key=lambda result: result.rate).settings if results else contender.settings(workload)


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns 1 when a contender crashed or delivered a wrong batch."""
    parser = make_parser("loaders", __doc__, CONTENDERS)
    add = parser.add_argument
    works = ". ".join(f"{workload.name}: {workload.work}" for workload in WORKLOADS.values())
    add("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), help=f"default: all. {works}")
    add("--rounds", type=at_least(1), default=3, help="turns for each contender (default: %(default)s)")
    add("--seconds", type=at_least(0.1), default=2.0, help="timed length of a turn (default: %(default)s)")
    largest_batch = max(workload.batch_size for workload in WORKLOADS.values())
    add("--records", type=at_least(largest_batch), default=2000, help="size of the corpus (default: %(default)s)")
    add("--tune", action="store_true", help="first choose each peer's settings by a short trial on this machine")
    options = parser.parse_args(arguments)

    chosen = [contender for name, contender in CONTENDERS.items() if name in options.contenders]
    not_installed = {contender.name: modules for contender in chosen if (modules := contender.missing())}
    if not (contenders := [contender for contender in chosen if contender.name not in not_installed]):
        parser.error(f"no chosen contender is installed: {not_installed}")
    photos = read_photos(parser, options.photos, options.records)

    workloads = {}
    with tempfile.TemporaryDirectory(prefix="feedline-benchmark-", dir=options.scratch) as scratch:
        corpus = build(Path(scratch, "photos"), photos, options.records)
        cards = build(Path(scratch, "cards"), [card_photo()], card.RECORDS)
        # Otherwise the kernel would write the corpus to disk during somebody's turn.
        os.sync()
        for workload in dict.fromkeys(options.workloads):
            entrants = [
                (
                    each,
                    tune(each, workload, corpus, cards, options.seconds) if options.tune else each.settings(workload),
                )
                for each in contenders
            ]
            print(f"timing {workload}", file=sys.stderr)
            workloads[workload] = summarise(race(entrants, workload, corpus, cards, options.rounds, options.seconds))

    report = conditions(contenders) | {name: getattr(options, name) for name in ("records", "rounds", "seconds")}
    report |= {"workloads": workloads, "not_installed": not_installed}
    print(json.dumps(report, indent=2) if options.json else markdown(report))
    return int(any(result["fault"] for summary in workloads.values() for result in summary["contenders"].values()))


if __name__ == "__main__":
    sys.exit(main())
