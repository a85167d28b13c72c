"""feedline, with no setting tuned."""

import feedline as fl
from benchmarks.corpus import Corpus
from benchmarks.workloads import Batches
from feedline import collate as C


def text(corpus: Corpus, batch_size: int, collate: str = "Pad") -> Batches:
    """C.Text also makes an attention mask, which the peers do not."""
    collate_fn, label = (C.Text(), "labels") if collate == "Text" else (C.Collate(C.Pad()), "label")
    loader = fl.DataLoader(fl.open(corpus.folder), batch_size, shuffle=True, collate_fn=collate_fn)
    while True:
        for batch in loader:
            yield batch["input_ids"], batch[label]
