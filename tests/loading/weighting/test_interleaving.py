from collections import Counter

import numpy as np
from hypothesis import given, strategies as st

from feedline.loading.weighting.interleaving import Interleaving, scaled
from feedline.loading.weighting.schedule import shuffled

some_counts = st.lists(st.integers(0, 200), min_size=1, max_size=9).filter(any).map(np.array)


@given(some_counts, st.integers(0, 2**64 - 1), st.integers(1, 7))
def test_every_draw_has_one_position_and_the_way_back_finds_it(counts, key, slots):
    interleaving, positions = Interleaving(counts, key, slots), np.arange(counts.sum())
    groups, draws = interleaving.draws_at(positions)
    for group, count in enumerate(counts):
        own = groups == group
        assert sorted(draws[own]) == list(range(count))
        assert len(set((positions[own] - draws[own]) % slots)) <= 1
    assert interleaving.positions_of(groups, draws).tolist() == positions.tolist()


@given(some_counts, st.integers(0, 2**64 - 1))
def test_no_group_is_ever_further_from_its_share_than_the_forks_above_it(counts, key):
    groups, _ = Interleaving(counts, key).draws_at(np.arange(counts.sum()))
    for group, count in enumerate(counts):
        due = np.arange(1, len(groups) + 1) * count / len(groups)
        assert abs(np.cumsum(groups == group) - due).max() <= (len(counts) - 1).bit_length() + 1e-9


@given(st.integers(-(10**12), 10**12), st.integers(0, 10**12), st.integers(1, 10**12))
def test_scaling_is_exact_beyond_64_bits(value, numerator, extra):
    assert scaled(np.array([value]), numerator, numerator + extra)[0] == value * numerator // (numerator + extra)


@given(st.lists(st.integers(1, 300), min_size=1, max_size=5), st.integers(0, 2**64 - 1))
def test_groups_of_any_size_are_shuffled_in_one_call(sizes, key):
    places = np.concatenate([np.arange(size) for size in sizes])
    members = shuffled(places, np.repeat(sizes, sizes), np.full(len(places), key, np.uint64))
    for size, own in zip(sizes, np.split(members, np.cumsum(sizes)), strict=False):
        assert sorted(own) == list(range(size))


def test_small_groups_get_every_order_about_as_often():
    for size, orders in [(2, 2), (3, 6), (4, 24)]:
        keys = np.random.default_rng(0).integers(2**64, size=400 * orders, dtype=np.uint64)
        members = shuffled(np.tile(np.arange(size), len(keys)), np.full(size * len(keys), size), keys.repeat(size))
        counts = Counter(map(tuple, members.reshape(-1, size).tolist()))
        assert len(counts) == orders and 320 < min(counts.values()) <= max(counts.values()) < 480
