import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import feedline as fl
import feedline.transforms as T
from feedline import cores
from feedline.render.cpu import Rendering
from support.listed_data import ListedData, encoded, sample
from support.loading import plain

V1 = {"cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("own", "files", "expected"),
    [
        ("0::/", {}, 16),
        ("0::/", {"cpu.max": "max 100000\n"}, 16),
        ("0::/", {"cpu.max": "250000 100000\n"}, 3),
        ("0::/", {"cpu.max": "10000 100000\n"}, 1),
        ("0::/", {"cpu.max": "6400000 100000\n"}, 16),
        ("0::/pod/box", {"pod/cpu.max": "400000 100000\n", "pod/box/cpu.max": "max 100000\n"}, 4),
        ("0::/pod/box", {"pod/cpu.max": "400000 100000\n", "pod/box/cpu.max": "200000 100000\n"}, 2),
        ("3:cpu,cpuacct:/", {**V1, "cpu/cpu.cfs_quota_us": "-1\n"}, 16),
        ("3:cpu,cpuacct:/docker/not-mounted", {**V1, "cpu/cpu.cfs_quota_us": "200000\n"}, 2),
        ("3:cpu,cpuacct:/job\n0::/", {"cpu/job/cpu.cfs_quota_us": "5000", "cpu/job/cpu.cfs_period_us": "1000"}, 5),
    ],
)
def test_the_tightest_of_affinity_and_quotas_counts(tmp_path, monkeypatch, own, files, expected):
    for name, text in {"own": own, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cores, "_CGROUPS", tmp_path)
    monkeypatch.setattr(cores, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(cores.os, "sched_getaffinity", lambda _: range(16), raising=False)
    assert cores.usable_cores() == expected


def shared_on(threads, parts):
    with ThreadPoolExecutor(threads) as pool:
        return pool.submit(lambda: cores.join_crew(pool, threads - 1) or cores.share_out(parts)).result()


def test_parts_run_at_once_where_threads_are_idle_and_else_in_turn():
    assert sorted(shared_on(3, [threading.Barrier(3, timeout=60).wait] * 3)) == [0, 1, 2]
    assert shared_on(1, [lambda: 1, lambda: 2]) == cores.share_out([lambda: 1, lambda: 2]) == [1, 2]


def test_the_first_parts_error_is_raised_whichever_came_first():
    second_failed = threading.Event()

    def second():
        second_failed.set()
        raise KeyError

    with pytest.raises(ZeroDivisionError):
        shared_on(2, [lambda: second_failed.wait(60) / 0, second])


def test_the_first_batch_is_offered_every_thread_and_is_the_same(monkeypatch):
    data, offered, run = ListedData([sample(picture=encoded(n)) for n in range(32)]), [], Rendering.run
    monkeypatch.setattr(Rendering, "run", lambda self: offered.append(cores.idle_threads()) or run(self))
    collate = fl.collate.Collate(transforms=[T.Resize((16, 16))])
    batches = [plain(list(fl.DataLoader(data, 8, collate_fn=collate, num_workers=count))) for count in (3, 0)]
    assert offered[0] == 2 and batches[0] == batches[1]
