"""What the detection examples share: their arguments, a training loop, and COCO's scores."""

import argparse
from collections.abc import Callable
from typing import Any

import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import feedline as fl

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def parse_arguments(description: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", help="anything that fl.open reads")
    parser.add_argument("--train-split", default="train")
    parser.add_argument("--val-split", default="val")
    parser.add_argument("--take", type=int, help="use only the first samples of each split")
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--size", type=int, default=800, help="the shorter side, in pixels")
    parser.add_argument("--learning-rate", type=float, default=1e-4)
    parser.add_argument("--small", action="store_true", help="a small untrained model, which needs no download")
    return parser.parse_args()


def open_splits(arguments: argparse.Namespace) -> list[fl.Dataset]:
    splits = [fl.open(arguments.data, split=split) for split in (arguments.train_split, arguments.val_split)]
    return [split[: arguments.take] for split in splits]


def to_device(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: to_device(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_device(item) for item in value]
    return value.to(DEVICE) if isinstance(value, torch.Tensor) else value


def train(
    model: torch.nn.Module, loader: fl.DataLoader, loss_of: Callable[[Any], torch.Tensor], arguments: argparse.Namespace
) -> None:
    optimizer = torch.optim.AdamW(model.to(DEVICE).train().parameters(), arguments.learning_rate, fused=True)
    for epoch in range(1, arguments.epochs + 1):
        total = 0.0
        for batch in loader:
            loss = loss_of(to_device(batch))
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
            total += loss.item()
        print(f"epoch {epoch}: loss {total / len(loader):.4f}")
    model.eval()


def print_scores(data: fl.Dataset, predictions: list[dict[str, Any]], kind: str = "bbox") -> float:
    """Also gives the first of them, mAP."""
    results = fl.to_coco(data, predictions)
    if not results:
        print("the model found no object")
        return 0.0
    truth = COCO()
    truth.dataset = fl.to_coco(data)
    truth.createIndex()
    scores = COCOeval(truth, truth.loadRes(results), kind)
    scores.evaluate()
    scores.accumulate()
    scores.summarize()
    return float(scores.stats[0])
