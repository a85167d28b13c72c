"""Checking the loader's arguments. Whatever torch refuses is refused here, also with a ValueError."""

import multiprocessing
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from feedline.collate.base import StagedCollate
from feedline.collate.rules import Rule
from feedline.errors import UsageError, listed
from feedline.loading.default_collate import has_torch

if TYPE_CHECKING:
    from feedline.loading.loader import DataLoader


def check_collate(collate: Any) -> None:
    name = collate.__name__ if isinstance(collate, type) else type(collate).__name__
    if isinstance(collate, Rule):
        raise UsageError(f"C.{name} is a rule for a field, not a collate; pass collate_fn=C.Collate(C.{name}())")
    if isinstance(collate, type) and issubclass(collate, StagedCollate):
        raise UsageError(f"collate_fn is the class {name}; make one, as in C.{name}()")


def is_torch_stream(dataset: Any) -> bool:
    return isinstance(dataset, getattr(sys.modules.get("torch.utils.data"), "IterableDataset", ()))


def is_stream(dataset: Any) -> bool:
    """Whether it is iterated, as opposed to indexed."""
    if isinstance(dataset, str | bytes) or hasattr(dataset, "__fspath__"):
        raise UsageError(f"a loader takes a dataset, not a path; open it first, with fl.open({str(dataset)!r:.80})")
    if hasattr(dataset, "__getitem__") or hasattr(dataset, "__getitems__"):
        return is_torch_stream(dataset)
    if not isinstance(dataset, Iterable):
        raise UsageError(f"a dataset can be indexed or iterated, and a {type(dataset).__name__} can be neither")
    return True


def check_workers(loader: "DataLoader", prefetch_factor: int | None) -> None:
    context = loader.multiprocessing_context
    if loader.timeout < 0:
        raise UsageError(f"timeout is a number of seconds, or 0 for none, not {loader.timeout!r}")
    needing_workers = {
        "prefetch_factor": prefetch_factor is not None,
        "persistent_workers": loader.persistent_workers,
        "multiprocessing_context": context is not None,
        "timeout": loader.timeout,
    }
    for name, is_given in needing_workers.items():
        if is_given and loader.num_workers == 0:
            raise UsageError(f"{name} needs workers; pass num_workers=1 or more, or leave {name} out")
    if loader.worker_type == "thread" and (loader.worker_init_fn is not None or context is not None):
        raise UsageError('worker_init_fn and multiprocessing_context set up processes; leave worker_type="thread" out')
    if loader.worker_type == "process" and not has_torch():
        raise UsageError('worker processes are torch\'s: run `pip install torch`, or pass worker_type="thread"')
    methods = multiprocessing.get_all_start_methods()
    if isinstance(context, str) and context not in methods:
        raise UsageError(f"multiprocessing_context is one of {listed(methods)}, not {context!r}")
