#include "ragged/rows.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <stdexcept>

namespace feedline {
namespace {

// Writes one value many times, at the speed of memset or memcpy whatever the value's size.
class Repeater {
 public:
  Repeater(Bytes value, size_t most_bytes) : byte_(value.data[0]) {
    if (std::all_of(value.data, value.data + value.size, [&](uint8_t byte) { return byte == byte_; })) return;
    run_.assign(value.data, value.data + value.size);
    while (run_.size() < std::min<size_t>(most_bytes, 4096)) {
      const size_t half = run_.size();
      run_.resize(2 * half);
      std::memcpy(run_.data() + half, run_.data(), half);
    }
  }

  void write(uint8_t* out, size_t size) const {
    if (run_.empty()) return void(std::memset(out, byte_, size));
    for (size_t done = 0; done < size; done += run_.size()) {
      std::memcpy(out + done, run_.data(), std::min(run_.size(), size - done));
    }
  }

 private:
  uint8_t byte_;
  std::vector<uint8_t> run_;
};

template <typename WriteItems>
void fill_rows(Rows rows, size_t item_size, Bytes fill, Padding padding, uint8_t* out,
               WriteItems write_items) {
  const size_t row_size = padding.width * item_size;
  if (row_size == 0) return;
  const Repeater filler(fill, row_size);
  for (size_t row = 0; row < rows.count; ++row, out += row_size) {
    const size_t real = std::min(rows.length(row), padding.width) * item_size, rest = row_size - real;
    if (real > 0) write_items(row, padding.left ? out + rest : out, real);
    filler.write(padding.left ? out : out + real, rest);
  }
}

}  // namespace

size_t Rows::length(size_t row) const {
  if (offsets[row] < 0 || offsets[row + 1] < offsets[row]) throw std::invalid_argument("offsets must ascend");
  return offsets[row + 1] - offsets[row];
}

Gathered gather_rows(Rows rows, const int64_t* chosen, size_t count) {
  Gathered gathered;
  gathered.offsets.resize(count + 1);
  for (size_t i = 0; i < count; ++i) {
    if (uint64_t(chosen[i]) >= rows.count) throw std::out_of_range("a row is out of range");
    if (__builtin_add_overflow(gathered.offsets[i], rows.length(chosen[i]), &gathered.offsets[i + 1])) {
      throw std::length_error("the rows are too long");
    }
  }
  gathered.positions.resize(gathered.offsets[count]);
  int64_t* positions = gathered.positions.data();
  for (size_t i = 0; i < count; ++i) {
    std::iota(positions + gathered.offsets[i], positions + gathered.offsets[i + 1], rows.offsets[chosen[i]]);
  }
  return gathered;
}

void pad_rows(Rows rows, Bytes values, size_t item_size, Bytes fill, Padding padding, uint8_t* out) {
  if (fill.size == 0 || item_size % fill.size != 0)
    throw std::invalid_argument("the fill does not fit an item");
  fill_rows(rows, item_size, fill, padding, out, [&](size_t row, uint8_t* to, size_t size) {
    if (size_t(rows.offsets[row + 1]) > values.size / item_size) {
      throw std::invalid_argument("offsets reach past the values");
    }
    std::memcpy(to, values.data + rows.offsets[row] * item_size, size);
  });
}

void mark_rows(Rows rows, Bytes real, Padding padding, uint8_t* out) {
  if (real.size == 0) throw std::invalid_argument("the mark is empty");
  const uint8_t zero = 0;
  const Repeater marker(real, padding.width * real.size);
  fill_rows(rows, real.size, {&zero, 1}, padding, out,
            [&](size_t, uint8_t* to, size_t size) { marker.write(to, size); });
}

}  // namespace feedline
