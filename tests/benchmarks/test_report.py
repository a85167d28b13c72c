from benchmarks.race import Result
from benchmarks.report import markdown, summarise

from benchmarks import memory

RESULTS = [
    Result("feedline", "crop", {}, rates=[900, 600, 630], cpu_ms=[2, 3, 3]),
    Result("torch", "crop", {"workers": 2}, rates=[200, 210, 220], cpu_ms=[9, 9, 9]),
    Result("tf.data", "crop", {}, antialiased=False, rates=[420, 420, 420], cpu_ms=[4, 4, 4]),
    Result("dali", "crop", {}, rates=[5000], cpu_ms=[1], fault="its process ended"),
]


def test_ratios_are_of_medians_and_leave_out_a_peer_that_failed():
    summary = summarise(RESULTS)
    assert (summary["fastest_peer"], summary["ratio_to_fastest_peer"], summary["ratio_to_torch"]) == ("tf.data", 1.5, 3)


def test_the_cache_and_the_bare_decoder_are_no_peers():
    others = [Result("feedline-cached", "crop", {}, rates=[4200]), Result("libjpeg-turbo", "crop", {}, rates=[700])]
    summary = summarise(RESULTS + others)
    assert (summary["fastest_peer"], summary["ratio_to_fastest_peer"]) == ("tf.data", 1.5)
    assert (summary["cached_ratio_to_fastest_peer"], summary["ratio_to_decoder"]) == (10, 0.9)


def test_there_is_no_ratio_without_both_sides():
    for results in (RESULTS[:1], RESULTS[1:]):
        summary = summarise(results)
        assert (summary["ratio_to_fastest_peer"], summary["ratio_to_torch"]) == (None, None)


def test_the_table_shows_spread_aliasing_failures_and_absent_peers():
    report = {"hardware": "a CPU", "versions": {"Python": "3.11"}, "records": 2000, "rounds": 3, "seconds": 2}
    text = markdown(report | {"workloads": {"crop": summarise(RESULTS)}, "not_installed": {"grain": ["cv2"]}})
    assert "| feedline | 630 ±24% |" in text
    assert "| tf.data | 420\\* ±0% |" in text
    assert "| DALI on the CPU | failed |" in text
    assert "**1.50x** (tf.data)" in text
    assert "it needs cv2" in text


def test_memory_that_only_fills_its_queues_is_flat_and_a_leak_is_not():
    assert memory.summarise([[100, 200], [400, 410], [405, 900, 400], [410]])["flat"]
    assert not memory.summarise([[400], [450], [500], [550]])["flat"]
