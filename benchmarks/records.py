"""Times packing, reading and parsing against TensorFlow, and the reopening of many records."""

import argparse
import json
import multiprocessing
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import psutil

import feedline as fl
from benchmarks import machine
from benchmarks.corpus import build
from benchmarks.options import at_least, read_photos
from benchmarks.report import describe_conditions, table

_SHARD_SIZE = "40MB"
_SMALL_RECORDS = 200_000
_BLOCK_RECORDS = 100_000

Totals = tuple[int, ...]
"""Counts and sums of what a contender delivered, which must agree."""


def pack_with_feedline(voc: Path, out: Path) -> Totals:
    return (len(fl.pack(fl.open(voc), out)),)


def pack_with_tensorflow(voc: Path, out: Path) -> Totals:
    """The script that people write."""
    import tensorflow as tf

    out.mkdir()
    labels: dict[str, int] = {}
    annotations = sorted((voc / "Annotations").iterdir())
    with tf.io.TFRecordWriter(str(out / "data.tfrecord")) as writer:
        for path in annotations:
            root = ElementTree.parse(path).getroot()
            name, objects = root.findtext("filename", ""), root.findall("object")
            sides = ("xmin", "ymin", "xmax", "ymax")
            boxes = [float(box.findtext(side, "")) for box in root.findall("object/bndbox") for side in sides]
            numbers = [labels.setdefault(item.findtext("name", ""), len(labels)) for item in objects]
            encoded = (voc / "JPEGImages" / name).read_bytes()
            features = {
                "image/encoded": tf.train.Feature(bytes_list=tf.train.BytesList(value=[encoded])),
                "image/name": tf.train.Feature(bytes_list=tf.train.BytesList(value=[name.encode()])),
                "image/bbox": tf.train.Feature(float_list=tf.train.FloatList(value=boxes)),
                "image/label": tf.train.Feature(int64_list=tf.train.Int64List(value=numbers)),
            }
            writer.write(tf.train.Example(features=tf.train.Features(feature=features)).SerializeToString())
    return (len(annotations),)


def copy_pictures(voc: Path, out: Path) -> Totals:
    """A yardstick: no annotation is read, and nothing is checked."""
    out.mkdir()
    pictures = sorted((voc / "JPEGImages").iterdir())
    with (out / "pictures").open("wb") as file:
        subprocess.run(["cat", *pictures], stdout=file, check=True)
    return (len(pictures),)


def _after_deleting(work: Callable[[], Totals], voc: Path, out: Path) -> tuple[float, float, Totals]:
    """While the system is still clearing up after a file of the same size."""
    copy_pictures(voc, out)
    shutil.rmtree(out)
    return _timed(work)


def read_with_feedline(folder: Path, batch_size: int, *, shuffle: bool = False) -> Totals:
    """As the loader's threads do, up to where it would decode or pad. Opening is part of the time."""
    data = fl.open(folder)
    summed = "labels" if "labels" in data.schema else "tokens"
    order = np.random.default_rng(0).permutation(len(data)) if shuffle else np.arange(len(data))

    def read(start: int) -> Totals:
        batch = data._read(order[start : start + batch_size])
        return len(batch), int(batch[summed].values.sum())

    with ThreadPoolExecutor(machine.CORES) as pool:
        return tuple(np.sum(list(pool.map(read, range(0, len(data), batch_size))), axis=0).tolist())


def read_with_tf_data(folder: Path, batch_size: int, *, interleaved: bool = False) -> Totals:
    """Batches are parsed in parallel, and summed inside the graph so that none is copied out to Python."""
    import tensorflow as tf

    text, number = tf.io.FixedLenFeature([], tf.string), tf.io.FixedLenFeature([], tf.int64)
    integers = tf.io.RaggedFeature(tf.int64)
    photos = {"image/encoded": text, "image/name": text, "image/bbox": tf.io.RaggedFeature(tf.float32)}
    features, summed = {"label": number, "tokens": integers}, "tokens"
    if folder.name == "photos":
        features, summed = photos | {"image_id": number, "image/label": integers}, "image/label"
    paths = sorted(map(str, folder.glob("*.tfrecord")))
    records = tf.data.TFRecordDataset(paths, num_parallel_reads=machine.CORES if interleaved else None)

    def totals_of(batch: Any) -> Any:
        values = tf.io.parse_example(batch, features)[summed].values
        return tf.stack([tf.size(batch, tf.int64), tf.reduce_sum(values)])

    batches = records.batch(batch_size).map(totals_of, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)
    totals = batches.reduce(tf.zeros(2, tf.int64), lambda sums, more: sums + more)
    return tuple(totals.numpy().tolist())


def reopen(source: Path) -> dict[str, float]:
    """In a new process: open, take the length and read the last record."""
    open_dataset, process = fl.open, psutil.Process()
    memory, start = process.memory_info().rss, time.perf_counter()
    data = open_dataset(source)
    data[len(data) - 1]
    return {"seconds": time.perf_counter() - start, "megabytes": (process.memory_info().rss - memory) / 1e6}


def _cpu_seconds() -> float:
    return time.process_time() + os.times().children_user + os.times().children_system


def _timed(work: Callable[[], Totals]) -> tuple[float, float, Totals]:
    start, cpu = time.perf_counter(), _cpu_seconds()
    totals = work()
    return time.perf_counter() - start, _cpu_seconds() - cpu, totals


def _new_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def race(
    entrants: Mapping[str, Sequence[Callable[[], Totals]]],
    processes: Mapping[str, ProcessPoolExecutor],
    rounds: int,
    out: Path,
    timed: Callable[[Callable[[], Totals]], tuple[float, float, Totals]] = _timed,
) -> dict[str, dict[str, float]]:
    """Each entrant's median with its best settings. They take turns, and the first round only warms up."""
    turns: dict[tuple[str, int], list[tuple[float, float, Totals]]] = {}
    for _ in range(rounds + 1):
        for name, settings in entrants.items():
            for number, work in enumerate(settings):
                turns.setdefault((name, number), []).append(processes[name.split()[0]].submit(timed, work).result())
                shutil.rmtree(out, ignore_errors=True)
                # Otherwise the next turn would pay for the clearing up.
                os.sync()
    if len(delivered := {totals for results in turns.values() for *_, totals in results}) != 1:
        raise SystemExit(f"the contenders delivered different data: {delivered}")
    count = delivered.pop()[0]
    best: dict[str, dict[str, float]] = {}
    for (name, _), results in turns.items():
        seconds, cpu = (statistics.median(result[part] for result in results[1:]) for part in (0, 1))
        if count / seconds > best.get(name, {"rate": 0})["rate"]:
            best[name] = {"rate": count / seconds, "cpu_microseconds": 1e6 * cpu / count}
    return best


def _write_small_records(folder: Path, count: int) -> None:
    random = np.random.default_rng(0)
    lengths = np.clip(random.lognormal(np.log(67), 0.7, count), 1, 512).astype(int)
    rows = np.split(random.integers(30_000, size=lengths.sum()), lengths.cumsum()[:-1])
    fl.pack(({"tokens": row, "label": n % 77} for n, row in enumerate(rows)), folder, shard_size="8MB")


def _write_many_records(path: Path, count: int) -> None:
    with fl.RecordWriter(path) as writer:
        for n in range(min(count, _BLOCK_RECORDS)):
            writer.write({"label": n % 77, "tokens": [n, 1, 2][: 1 + n % 3]})
    block = path.read_bytes()
    with path.open("ab") as file:
        file.writelines([block] * (count // _BLOCK_RECORDS - 1))


def _time_races(folder: Path, voc: Path, rounds: int) -> dict[str, Any]:
    out = folder / "out"

    def readers(source: Path, sizes: Sequence[int]) -> dict[str, list[Callable[[], Totals]]]:
        return {
            "feedline": [partial(read_with_feedline, source, size) for size in sizes],
            "feedline shuffled": [partial(read_with_feedline, source, size, shuffle=True) for size in sizes],
            "TensorFlow": [
                partial(read_with_tf_data, source, size, interleaved=i) for size in sizes for i in (False, True)
            ],
        }

    packers = {
        "feedline": [partial(pack_with_feedline, voc, out)],
        "TensorFlow": [partial(pack_with_tensorflow, voc, out)],
        "cat": [partial(copy_pictures, voc, out)],
    }
    with _new_process() as ours, _new_process() as theirs:
        run = partial(race, processes={"feedline": ours, "TensorFlow": theirs, "cat": theirs}, rounds=rounds, out=out)
        return {
            "pack photographs from VOC": run(packers),
            "the same, straight after a deletion": run(packers, timed=partial(_after_deleting, voc=voc, out=out)),
            "read photographs": run(readers(folder / "photos", (8, 64))),
            "read small records": run(readers(folder / "small", (256, 2048))),
        }


def _time_reopening(folder: Path, count: int, rounds: int) -> dict[str, dict[str, float]]:
    _write_many_records(folder / "many.tfrecord", count)
    fl.pack(fl.open(folder / "many.tfrecord"), folder / "many")
    results = {}
    for name, source in {"a pack": folder / "many", "one file with no manifest": folder / "many.tfrecord"}.items():
        turns = []
        for _ in range(rounds):
            with _new_process() as process:
                turns.append(process.submit(reopen, source).result())
        results[name] = {key: statistics.median(turn[key] for turn in turns) for key in turns[0]}
    return results


def markdown(report: Mapping[str, Any]) -> str:
    rows = [
        [
            task,
            name,
            f"{r['rate']:,.0f}",
            f"{r['cpu_microseconds']:,.2f}",
            f"{r['rate'] / results['TensorFlow']['rate']:.1f}",
        ]
        for task, results in report["races"].items()
        for name, r in results.items()
    ]
    reopenings = [[name, f"{r['seconds']:.3f}", f"{r['megabytes']:.0f}"] for name, r in report["reopening"].items()]
    return "\n\n".join(
        [
            table(["Task", "Contender", "Records a second", "CPU µs a record", "Times TensorFlow"], rows),
            table([f"Reopening {report['many']:,} records and reading one", "Seconds", "MB"], reopenings),
            describe_conditions(report),
        ]
    )


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.records", description=__doc__)
    add = parser.add_argument
    add(
        "--photos",
        type=Path,
        default=Path(__file__).resolve().parents[2] / "shared/data/coco2017",
        help="a COCO folder",
    )
    add("--records", type=at_least(1), default=2000, help="photographs (default: %(default)s)")
    add("--small", type=at_least(2), default=_SMALL_RECORDS, help="records of tokens (default: %(default)s)")
    add("--millions", type=at_least(0.1), default=10.0, help="of records to reopen (default: %(default)s)")
    add("--rounds", type=at_least(1), default=5, help="turns for each contender (default: %(default)s)")
    add("--scratch", type=Path, help="where the files lie during the run (default: the temporary folder)")
    add("--json", action="store_true", help="print JSON instead of Markdown")
    options = parser.parse_args(arguments)
    photos, many = read_photos(parser, options.photos, options.records), round(options.millions * 10) * _BLOCK_RECORDS
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        folder = Path(scratch)
        os.environ.update(FEEDLINE_CACHE=str(folder / "cache"), TF_CPP_MIN_LOG_LEVEL="2")
        corpus = build(folder, photos, options.records, tfrecords=False)
        fl.pack(fl.open(corpus.packed), folder / "photos", shard_size=_SHARD_SIZE)
        _write_small_records(folder / "small", options.small)
        report = {
            "races": _time_races(folder, corpus.voc, options.rounds),
            "reopening": _time_reopening(folder, many, options.rounds),
            "many": many,
            "hardware": machine.hardware(),
            "versions": machine.versions(["numpy", "tensorflow"]),
        }
    print(json.dumps(report, indent=2) if options.json else markdown(report))


if __name__ == "__main__":
    main()
