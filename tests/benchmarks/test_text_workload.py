import json

import numpy as np
import pytest
from benchmarks.checks import WrongBatchError

from benchmarks import text, tokens


def batch_of(labels, spare=0):
    lengths = tokens.lengths(100)[labels]
    rows = [tokens.ids_of(label, length) for label, length in zip(labels, lengths, strict=True)]
    return np.stack([np.pad(row, (0, lengths.max() + spare - len(row))) for row in rows]), np.array(labels)


def test_the_check_takes_only_shuffled_batches_padded_to_their_longest():
    assert tokens.TEXT.check(iter([batch_of([9, 2, 5])]), iter([]), 3)
    for wrong in (batch_of([2, 5, 9]), batch_of([9, 2, 5], spare=1), batch_of([9, 2])):
        with pytest.raises(WrongBatchError):
            tokens.TEXT.check(iter([wrong]), iter([]), 3)


def test_feedline_passes_the_check_and_is_timed(capsys):
    assert (
        text.main(["--contenders", "feedline", "--records", "1000", "--rounds", "1", "--seconds", "0.1", "--json"]) == 0
    )
    report = json.loads(capsys.readouterr().out)
    assert report["workloads"]["text"]["contenders"]["feedline"]["median"] > 0
    assert len(report["padding_microseconds"]) == 2
