import json

import numpy as np
import pytest
from benchmarks.checks import WrongBatchError

from benchmarks import loaders, padding, tokens


def batch_of(labels, spare=0):
    lengths = tokens.lengths(100)[labels]
    rows = [tokens.ids_of(label, length) for label, length in zip(labels, lengths, strict=True)]
    return np.stack([np.pad(row, (0, lengths.max() + spare - len(row))) for row in rows]), np.array(labels)


def test_the_check_takes_only_shuffled_batches_padded_to_their_longest():
    assert tokens.TEXT.check(iter([batch_of([9, 2, 5])]), iter([]), 3)
    for wrong in (batch_of([2, 5, 9]), batch_of([9, 2, 5], spare=1), batch_of([9, 2])):
        with pytest.raises(WrongBatchError):
            tokens.TEXT.check(iter([wrong]), iter([]), 3)


def test_feedline_passes_the_check_and_is_timed_and_drawn(capsys, tmp_path):
    flags = "--workloads text --contenders feedline --records 64 --rounds 1 --seconds 0.1 --json --chart"
    assert loaders.main([*flags.split(), str(tmp_path / "chart.svg")]) == 0
    rate = json.loads(capsys.readouterr().out)["workloads"]["text"]["contenders"]["feedline"]["median"]
    assert rate > 0
    assert f"{rate:,.0f}" in (tmp_path / "chart.svg").read_text()


def test_padding_is_timed_beside_pad_sequence():
    assert list(padding.time_padding(1)) == ["C.Collate(C.Pad())", "pad_sequence"]
