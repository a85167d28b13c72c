"""Times loading token ids beside tf.data, DALI and torch, and padding lists of ids beside pad_sequence."""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch.nn.utils.rnn import pad_sequence

from benchmarks import tokens
from benchmarks.contenders import CONTENDERS, OURS, REFERENCE
from benchmarks.loaders import tune
from benchmarks.machine import CORES
from benchmarks.options import at_least
from benchmarks.race import race
from benchmarks.report import conditions, markdown, summarise, table
from benchmarks.tokens import TEXT
from feedline import collate as C

TEXT_CONTENDERS = {
    contender.name: contender
    for contender in (
        replace(CONTENDERS[OURS], module="text.ours"),
        replace(CONTENDERS[REFERENCE], module="text.torch_rows", candidates=[{"workers": 0}, {"workers": CORES}]),
        replace(CONTENDERS["tf.data"], module="text.tf_data"),
        replace(
            CONTENDERS["dali"],
            module="text.dali_cpu",
            candidates=[
                {"threads": threads, "dynamic": dynamic} for dynamic in (False, True) for threads in (1, CORES)
            ],
        ),
    )
}


def time_padding(rounds: int) -> dict[str, float]:
    """Microseconds for one batch of (list of ids, label) samples: the median of alternating turns."""
    samples = [(tokens.ids_of(index, length).tolist(), index) for index, length in enumerate(tokens.lengths(6400))]
    batches = [samples[start : start + TEXT.batch_size] for start in range(0, len(samples), TEXT.batch_size)]

    def by_hand(batch: list[tuple[list[int], int]]) -> tuple[torch.Tensor, torch.Tensor]:
        ids, labels = zip(*batch, strict=True)
        return pad_sequence([torch.tensor(row) for row in ids], batch_first=True), torch.tensor(labels)

    collates = {"C.Collate(C.Pad())": C.Collate(C.Pad()), "pad_sequence": by_hand}
    torch.testing.assert_close(*(collate(batches[0]) for collate in collates.values()))
    turns: dict[str, list[float]] = {name: [] for name in collates}
    for _ in range(rounds):
        for name, collate in collates.items():
            start = time.perf_counter()
            for batch in batches:
                collate(batch)
            turns[name].append(1e6 * (time.perf_counter() - start) / len(batches))
    return {name: statistics.median(times) for name, times in turns.items()}


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns 1 when a contender crashed or delivered a wrong batch."""
    parser = argparse.ArgumentParser("python -m benchmarks.text", description=__doc__)
    add = parser.add_argument
    add("--contenders", nargs="+", choices=TEXT_CONTENDERS, default=list(TEXT_CONTENDERS), help="default: all")
    add("--collate", choices=("Pad", "Text"), default="Pad", help="feedline's; Text adds an attention mask")
    add("--rounds", type=at_least(1), default=3, help="turns for each contender (default: %(default)s)")
    add("--seconds", type=at_least(0.1), default=2.0, help="timed length of a turn (default: %(default)s)")
    add("--records", type=at_least(1000), default=200_000, help="size of the corpus (default: %(default)s)")
    add("--tune", action="store_true", help="first choose each peer's settings by a short trial on this machine")
    add("--json", action="store_true", help="print JSON instead of Markdown")
    options = parser.parse_args(arguments)

    chosen = [TEXT_CONTENDERS[name] for name in dict.fromkeys(options.contenders)]
    chosen = [
        replace(each, candidates=[{"collate": options.collate}]) if each.name == OURS else each for each in chosen
    ]
    not_installed = {contender.name: modules for contender in chosen if (modules := contender.missing())}
    if not (contenders := [contender for contender in chosen if contender.name not in not_installed]):
        parser.error(f"no chosen contender is installed: {not_installed}")

    with tempfile.TemporaryDirectory(prefix="feedline-benchmark-") as scratch:
        corpus = tokens.build(Path(scratch, "tokens"), options.records)
        os.sync()
        entrants = [
            (each, tune(each, TEXT.name, corpus, corpus, options.seconds) if options.tune else each.settings(TEXT.name))
            for each in contenders
        ]
        summary = summarise(race(entrants, TEXT.name, corpus, corpus, options.rounds, options.seconds))

    torch.set_num_threads(1)
    padding = time_padding(3 * options.rounds)
    report = conditions(contenders) | {name: getattr(options, name) for name in ("records", "rounds", "seconds")}
    report |= {"workloads": {TEXT.name: summary}, "not_installed": not_installed, "padding_microseconds": padding}
    rows = [[name, f"{each:,.0f}", f"{padding['pad_sequence'] / each:.1f}x"] for name, each in padding.items()]
    lists = table([f"Padding {TEXT.batch_size} lists of ids", "Microseconds", "Speed"], rows)
    print(json.dumps(report, indent=2) if options.json else f"{markdown(report)}\n\n{lists}")
    return int(any(result["fault"] for result in summary["contenders"].values()))


if __name__ == "__main__":
    sys.exit(main())
