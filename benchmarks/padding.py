"""Times padding lists of token ids beside pad_sequence."""

import statistics
import time
from collections.abc import Sequence

import torch
from torch.nn.utils.rnn import pad_sequence

from benchmarks import tokens
from benchmarks.options import add_turns, bare_parser
from benchmarks.report import table
from benchmarks.tokens import TEXT
from feedline import collate as C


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


def main(arguments: Sequence[str] | None = None) -> None:
    parser = bare_parser("padding", __doc__)
    add_turns(parser, rounds=9)
    torch.set_num_threads(1)
    times = time_padding(parser.parse_args(arguments).rounds)
    rows = [[name, f"{each:,.0f}", f"{times['pad_sequence'] / each:.1f}x"] for name, each in times.items()]
    print(table([f"Padding {TEXT.batch_size} lists of ids", "Microseconds", "Speed"], rows))


if __name__ == "__main__":
    main()
