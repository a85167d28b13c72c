"""Moving the tensors of several batches to a device, inside a lane."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import torch

from feedline import timing
from feedline.data.arrays import offsets_of
from feedline.data.device_cache import DeviceCache
from feedline.render.gpu.deferred import Levels
from feedline.render.gpu.lanes import Lane
from feedline.render.gpu.rendering import Unrendered

_LARGEST_PACKED = 64 << 10
_ALIGNMENT = 16


@dataclass
class Shipment:
    tensors: dict[int, torch.Tensor] = field(default_factory=dict)
    """On the device, by the `id` of what each stands for."""
    blocks: list[torch.Tensor] = field(default_factory=list)
    """One tensor of each allocation that those lie in."""


def ship(cargo: Sequence[Any], lane: Lane, device_cache: DeviceCache | None) -> Shipment:
    """`cargo` is plain CPU tensors and Deferred pixels. When this returns, the device has done all of it."""
    shipment, small, unrendered = Shipment(), [], []
    with timing.stage("transfer"), lane.entered():
        for item in cargo:
            if type(item) is Unrendered:
                unrendered.append(item)
            elif type(item) is not Levels and item.nbytes <= _LARGEST_PACKED and item.is_contiguous():
                small.append(item)
            else:
                shipment.tensors[id(item)] = moved = (_converted if type(item) is Levels else _copied)(item, lane)
                shipment.blocks.append(moved)
        if small:
            _pack(small, lane, shipment)
        if unrendered:
            _render(unrendered, lane, device_cache, shipment)
    return shipment


def _pack(tensors: list[torch.Tensor], lane: Lane, shipment: Shipment) -> None:
    """One copy for all. Those that differ only in their first length are joined and split in one call each."""
    kinds: dict[tuple[torch.dtype, torch.Size | None], list[torch.Tensor]] = defaultdict(list)
    for tensor in tensors:
        shape = tensor.shape
        kinds[tensor.dtype, shape[1:] if shape else None].append(tensor)
    joined = [(torch.stack if rest is None else torch.cat)(alike) for (_, rest), alike in kinds.items()]
    starts = offsets_of([whole.nbytes + -whole.nbytes % _ALIGNMENT for whole in joined]).tolist()
    staged = lane.staging(starts[-1])

    def part(memory: torch.Tensor, start: int, like: torch.Tensor) -> torch.Tensor:
        return memory[start : start + like.nbytes].view(like.dtype).view(like.shape)

    for start, whole in zip(starts, joined, strict=False):
        part(staged, start, whole).copy_(whole)
    uploaded = lane.upload(staged)
    for ((_, rest), alike), start, whole in zip(kinds.items(), starts, joined, strict=False):
        # torch.save refuses tensors of several types in one allocation.
        block = part(uploaded, start, whole).clone()
        # "Unsafe" pieces count their changes apart, so editing one does not spoil another that autograd has saved.
        pieces = block.unsafe_split_with_sizes([1 if rest is None else tensor.shape[0] for tensor in alike])
        moved = [piece.view(()) for piece in pieces] if rest is None else pieces
        shipment.tensors.update(zip(map(id, alike), moved, strict=True))
        shipment.blocks.append(block)


def _copied(tensor: torch.Tensor, lane: Lane) -> torch.Tensor:
    """In the same memory format."""
    order = sorted(range(tensor.ndim), key=tensor.stride().__getitem__, reverse=True)
    dense = tensor.resolve_conj().resolve_neg().permute(order).contiguous()
    uploaded = _uploaded(dense.view(-1).view(torch.uint8).numpy(), lane)
    return uploaded.view(dense.dtype).view(dense.shape).permute(np.argsort(order).tolist())


def _uploaded(array: np.ndarray[Any, Any], lane: Lane) -> torch.Tensor:
    staged = lane.staging(array.size).view(array.shape)
    # torch's copy would wake its pool of threads, which then spin on the workers' cores.
    np.copyto(staged.numpy(), array)
    return lane.upload(staged)


def _converted(levels: Levels, lane: Lane) -> torch.Tensor:
    pixels = _uploaded(levels.pixels, lane)
    if levels.channels_last:
        pixels = pixels.movedim(-1, -3)
    offset, divisor = _by_channel(levels.offset, lane), _by_channel(levels.divisor, lane)
    return pixels.float().sub_(offset).div_(divisor).to(getattr(torch, levels.dtype))


@cache
def _by_channel(values: tuple[float, ...], lane: Lane) -> torch.Tensor:
    """A tensor even for one number, by whose reciprocal torch would multiply, and be off in the last bit."""
    return torch.tensor(values, dtype=torch.float32, device=lane.device).view(-1, 1, 1)


def _render(pictures: list[Unrendered], lane: Lane, device_cache: DeviceCache | None, shipment: Shipment) -> None:
    from feedline.render.gpu.painting import render

    batches = list(dict.fromkeys(picture.prepared for picture in pictures))
    painted = dict(zip(batches, render(batches, lane, device_cache), strict=True))
    shipment.tensors.update((id(picture), painted[picture.prepared].tensors[picture.number]) for picture in pictures)
    shipment.blocks.extend(result.block for result in painted.values())
    timing.note(renderer="gpu")
