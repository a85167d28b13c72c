"""The table of contenders.

A contender is a module here with one function for each workload it can run, named after the workload:

    def crop(corpus: Corpus, batch_size: int, **settings) -> Batches

Only the contender's own process imports it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any, TypeAlias

from benchmarks.machine import CORES

Settings: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True)
class Contender:
    """`--tune` tries all `candidates`. Otherwise the first is used, unless `best` names another for the workload."""

    name: str
    title: str
    module: str
    needs: Sequence[str]
    candidates: Sequence[Settings] = ({},)
    best: Mapping[str, Settings] = field(default_factory=dict)

    def settings(self, workload: str) -> Settings:
        return self.best.get(workload, self.candidates[0])

    def missing(self) -> list[str]:
        """The modules that it needs and that are not installed."""
        return [name for name in self.needs if not (find_spec(name.partition(".")[0]) and find_spec(name))]


OURS, REFERENCE = "feedline", "torch"

CONTENDERS = {
    contender.name: contender
    for contender in (
        Contender(OURS, "feedline", "ours", needs=["feedline"]),
        Contender(
            REFERENCE,
            "torch DataLoader",
            "torch_pillow",
            needs=["torch", "torchvision", "PIL"],
            candidates=[{"workers": 2 * CORES}, {"workers": CORES}, {"workers": CORES + 1}],
            best={"letterbox": {"workers": CORES}},
        ),
        Contender(
            "torch-opencv",
            "torch DataLoader, simplejpeg and OpenCV",
            "torch_opencv",
            needs=["torch", "simplejpeg", "cv2"],
            candidates=[
                {"workers": workers, "floats_in_workers": floats}
                for floats in (False, True)
                for workers in (CORES, CORES + 1)
            ],
        ),
        Contender(
            "tf.data",
            "tf.data",
            "tf_data",
            needs=["tensorflow"],
            candidates=[{"calls": 2 * CORES}, {"calls": CORES}, {"calls": "autotune"}],
            best={"ragged": {"calls": "autotune"}},
        ),
        Contender(
            "dali",
            "DALI on the CPU",
            "dali_cpu",
            needs=["nvidia.dali"],
            candidates=[
                {"threads": threads, "dynamic": dynamic} for dynamic in (False, True) for threads in (CORES + 1, CORES)
            ],
        ),
        Contender(
            "grain",
            "Grain, simplejpeg and OpenCV",
            "grain_opencv",
            needs=["grain", "simplejpeg", "cv2"],
            candidates=[
                {"threads": CORES, "processes": 0},
                {"threads": CORES + 1, "processes": 0},
                {"threads": 2 * CORES, "processes": 0},
                {"threads": 0, "processes": CORES},
            ],
            best={name: {"threads": CORES + 1, "processes": 0} for name in ("ragged", "letterbox")},
        ),
    )
}
