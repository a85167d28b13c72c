"""Times the mosaic workload beside Ultralytics' loader, and what colour jitter, flip and erasing add to a crop."""

import argparse
import json
import os
import statistics
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from benchmarks import card
from benchmarks.contenders import OURS, Contender
from benchmarks.corpus import build, card_photo
from benchmarks.machine import CORES
from benchmarks.options import at_least, make_parser, read_photos
from benchmarks.race import race
from benchmarks.report import conditions, describe_conditions, summarise, table

_FEEDLINE = Contender(OURS, "feedline", "ours_augmenting", needs=["feedline"])
_MORE = Contender("more", "feedline, with colour jitter, flip and erasing", "ours_augmenting", needs=["feedline"])
_MOSAIC = {OURS: _FEEDLINE} | {
    name: Contender(
        name, title, "ultralytics_yolo", ["ultralytics", "torch", "cv2"], [{"workers": CORES, "ram_cache": ram}]
    )
    for name, title, ram in (
        ("ultralytics", "Ultralytics", False),
        ("ultralytics-ram", "Ultralytics, from its RAM cache", True),
    )
}
_TITLES = {contender.name: contender.title for contender in (_MORE, *_MOSAIC.values())}


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns 1 when a contender crashed or delivered a wrong batch."""
    common = make_parser("augment", __doc__, ())
    parser = argparse.ArgumentParser(common.prog, description=__doc__, parents=[common], conflict_handler="resolve")
    add = parser.add_argument
    add("--rounds", type=at_least(1), default=5, help="turns for each contender (default: %(default)s)")
    add("--seconds", type=at_least(0.1), default=3.0, help="timed length of a turn (default: %(default)s)")
    add("--records", type=at_least(64), default=2000, help="size of the corpus (default: %(default)s)")
    add(
        "--contenders",
        nargs="+",
        choices=_MOSAIC,
        default=[OURS, "ultralytics"],
        help="for the mosaic (default: %(default)s); ultralytics-ram holds 1 MB a record in memory",
    )
    options = parser.parse_args(arguments)
    photos = read_photos(parser, options.photos, options.records)

    chosen = [contender for name, contender in _MOSAIC.items() if name in options.contenders]
    missing = sorted({module for contender in chosen for module in contender.missing()})
    if not (mosaic := [(contender, contender.settings("mosaic")) for contender in chosen if not contender.missing()]):
        parser.error(f"no chosen contender is installed: they need {', '.join(missing)}")
    races = {"mosaic": mosaic, "augmented_crop": [(_FEEDLINE, {"more": False}), (_MORE, {"more": True})]}

    with tempfile.TemporaryDirectory(prefix="feedline-benchmark-", dir=options.scratch) as scratch:
        corpus = build(Path(scratch, "photos"), photos, options.records, tfrecords=False)
        cards = build(Path(scratch, "cards"), [card_photo()], card.RECORDS, tfrecords=False)
        # Otherwise the kernel would write the corpus to disk during somebody's turn.
        os.sync()
        workloads = {
            workload: summarise(race(entrants, workload, corpus, cards, options.rounds, options.seconds))
            for workload, entrants in races.items()
        }

    report = conditions(contender for contender, _ in mosaic)
    report |= {name: getattr(options, name) for name in ("records", "rounds", "seconds")}
    report |= {"workloads": workloads, "not_installed": missing}
    print(json.dumps(report, indent=2) if options.json else markdown(report))
    return int(any(result["fault"] for summary in workloads.values() for result in summary["contenders"].values()))


def markdown(report: Mapping[str, Any]) -> str:
    paragraphs = [
        table(
            [workload, "Samples a second", "CPU ms a sample"],
            [[_TITLES[name], *_cells(result)] for name, result in summary["contenders"].items()],
        )
        for workload, summary in report["workloads"].items()
    ]
    mosaic, crop = (summary["ratio_to_fastest_peer"] for summary in report["workloads"].values())
    if mosaic:
        paragraphs.append(f"**Mosaic: {mosaic:.2f}x Ultralytics.**")
    if crop:
        paragraphs.append(f"**Colour jitter, flip and erasing add {crop - 1:.1%} to the time of a crop.**")
    if report["not_installed"]:
        paragraphs.append(f"Ultralytics did not run: it needs {', '.join(report['not_installed'])}.")
    paragraphs.append(
        f"{report['records']:,} records. Medians over turns ({report['rounds']} of {report['seconds']:g} s each), "
        "± half their range. \\* Resizes without antialiasing, which favours it."
    )
    return "\n\n".join([*paragraphs, describe_conditions(report)])


def _cells(result: Mapping[str, Any]) -> list[str]:
    if result["fault"]:
        return [f"failed: {result['fault']}", ""]
    mark = "" if result["antialiased"] else "\\*"
    return [f"{result['median']:,.0f}{mark} ±{result['spread'] / 2:.0%}", f"{statistics.median(result['cpu_ms']):.3g}"]


if __name__ == "__main__":
    sys.exit(main())
