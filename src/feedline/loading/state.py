"""A loader's place in its run as a few JSON values, with enough about the run to refuse another's."""

import hashlib
from collections.abc import Mapping, Sized
from typing import Any, NamedTuple

import numpy as np

from feedline.data.dataset import Dataset, Subset, View
from feedline.data.samples import to_samples
from feedline.errors import DataError, UsageError
from feedline.loading.sampling import Sampling

_VERSION = 1
_SAMPLES_DIGESTED = 8


class State(NamedTuple):
    seed: int
    epoch: int
    step: int
    sampler_epoch: int | None
    settings: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        return {"version": _VERSION, **self._asdict()}


def parse_state(saved: Any, settings: Mapping[str, Any], own_seed: int | None) -> State:
    """Refuses a state from a loader whose `settings`, or whose seed if one was chosen, differ."""
    if not isinstance(saved, Mapping) or "version" not in saved:
        raise UsageError(f"this is not the state_dict() of a feedline loader: {saved!r:.80}")
    if saved["version"] != _VERSION:
        raise UsageError(f"the state has version {saved['version']!r}, and this feedline reads {_VERSION}; upgrade it")
    state = State(*(saved.get(name) for name in State._fields))  # type: ignore[arg-type]
    counts = (state.epoch, state.step, state.sampler_epoch or 0)
    is_sound = all(type(number) is int for number in (state.seed, *counts)) and min(counts) >= 0
    if not is_sound or not isinstance(state.settings, Mapping):
        raise UsageError(f"the state is damaged: {saved!r:.200}")
    theirs = {**state.settings, "seed": state.seed}
    ours = {**settings, "seed": state.seed if own_seed is None else own_seed}
    differences = [
        f"{name} is {theirs.get(name)!r} there and {ours.get(name)!r} here"
        for name in {**ours, **theirs}
        if theirs.get(name) != ours.get(name)
    ]
    if differences:
        raise UsageError(
            f"the state is of another loader: {'; '.join(differences)}. "
            f"Make them equal, or start an epoch afresh with set_epoch({state.epoch})"
        )
    return state


def describe(sampling: Sampling, stream_workers: int) -> dict[str, Any]:
    """What gives a step its meaning. `stream_workers` is how many processes take turns at an iterable dataset."""
    data, ranks = sampling.dataset, sampling.share().ranks
    settings: dict[str, Any] = {
        "samples": len(data) if isinstance(data, Sized) and not sampling.streamed else None,
        "data_digest": _digest_of_data(data) if isinstance(data, Dataset) else None,
        "drop_last": bool(sampling.drop_last),
    }
    if sampling.has_buckets:
        buckets = sampling.batch_sampler
        digest = _digest(buckets._seed, buckets._starts.tobytes(), buckets._buckets.tobytes())
        return settings | {"bucket_sampler_digest": digest, "world_size": ranks}
    if not sampling.is_users:
        return settings | {"shuffle": sampling.shuffle, "global_batch_size": (sampling.batch_size or 1) * ranks}
    if sampling.streamed:
        return settings | {"batch_size": sampling.batch_size, "world_size": ranks, "num_workers": stream_workers}
    sampler = sampling.batch_sampler if sampling.sampler is None else sampling.sampler
    batch_size = getattr(sampling.batch_sampler, "batch_size", sampling.batch_size)
    return settings | {"sampler": type(sampler).__name__, "batch_size": batch_size, "world_size": ranks}


def _digest_of_data(data: Dataset) -> str | None:
    """Of a few samples' numbers and texts, but no path: the data may have moved, or been packed, since."""
    indices = np.linspace(0, len(data) - 1, min(len(data), _SAMPLES_DIGESTED)).astype(np.int64)
    # The user's functions may be random, so look at what they are given.
    while data._runs_user_code:
        if not isinstance(data, View):
            return None
        data, indices = data._parent, data._in_parent(indices) if isinstance(data, Subset) else indices
    names = sorted(name for name, field in data.schema.items() if field.is_number or field.dtype == "text")
    try:
        samples = to_samples(data._read(indices, names))
    except DataError:
        return None
    return _digest(data.classes, [[np.asarray(sample[name]).tolist() for name in names] for sample in samples])


def _digest(*parts: Any) -> str:
    digest = hashlib.blake2b(digest_size=8)
    for part in parts:
        digest.update(part if isinstance(part, bytes) else ascii(part).encode())
    return digest.hexdigest()
