#pragma once

// Random numbers as pure functions of a key and a position. They are part of what a seed means, so never
// change.

#include <cstddef>
#include <cstdint>
#include <vector>

namespace feedline {

// `count` numbers in [0, 1) for each of the positions.
std::vector<double> draw_uniform(uint64_t key, const int64_t* positions, size_t rows, size_t count);

// Where a shuffle of the numbers below `size` puts each of the positions: a Feistel network, with a key a
// round.
std::vector<int64_t> permuted(const std::vector<uint64_t>& keys, uint64_t size, const int64_t* positions,
                              size_t rows);

}  // namespace feedline
