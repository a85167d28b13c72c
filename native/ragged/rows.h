#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "bytes.h"

namespace feedline {

// Row `i` holds the items from `offsets[i]` up to `offsets[i + 1]`.
struct Rows {
  const int64_t* offsets;
  size_t count;

  // Throws unless the row starts at 0 or later and ends no earlier than it starts.
  size_t length(size_t row) const;
};

// Every row is cut or filled to `width` items. A row that is cut keeps its start.
struct Padding {
  size_t width;
  bool left;
};

struct Gathered {
  std::vector<int64_t> positions, offsets;
};

// The positions of the chosen rows' items, and the offsets that those rows have once gathered.
Gathered gather_rows(Rows rows, const int64_t* chosen, size_t count);

// `out` has `rows.count * padding.width * item_size` bytes. An item is a whole number of copies of `fill`.
void pad_rows(Rows rows, Bytes values, size_t item_size, Bytes fill, Padding padding, uint8_t* out);

// As pad_rows for rows of nothing but `real`, which is as long as one item, padded with zeros.
void mark_rows(Rows rows, Bytes real, Padding padding, uint8_t* out);

}  // namespace feedline
