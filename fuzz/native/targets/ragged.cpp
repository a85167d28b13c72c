// Gathering and padding with any offsets, against loops that take one byte at a time.

#include <stdexcept>

#include "ragged/rows.h"
#include "target.h"

namespace feedline {
namespace {

using Offsets = std::vector<int64_t>;

bool is_sound(const Offsets& offsets, size_t row) {
  return 0 <= offsets[row] && offsets[row] <= offsets[row + 1];
}

void check_gathering(const Offsets& offsets, Input& input) {
  const Rows rows{offsets.data(), offsets.size() - 1};
  Offsets chosen(input.between(0, 8)), positions, starts{0};
  bool can = true;
  for (int64_t& row : chosen) {
    row = input.between(0, rows.count + 1) - 1;
    can &= size_t(row) < rows.count && is_sound(offsets, row);
    if (!can) continue;
    if (offsets[row + 1] - offsets[row] > 1000) return;  // the caller's to refuse: it is sound, but large
    for (int64_t item = offsets[row]; item < offsets[row + 1]; ++item) positions.push_back(item);
    starts.push_back(positions.size());
  }
  try {
    const Gathered gathered = gather_rows(rows, chosen.data(), chosen.size());
    expect(can && gathered.positions == positions && gathered.offsets == starts,
           "the chosen rows are gathered");
  } catch (const std::logic_error&) {
    expect(!can, "sound rows are gathered");
  }
}

// `item_byte(position, i)` is byte i of the item at a position.
template <typename ItemByte>
Memory padded(const Offsets& offsets, size_t item_size, const Memory& fill, Padding padding,
              ItemByte item_byte) {
  Memory table;
  for (size_t row = 0; row + 1 < offsets.size(); ++row) {
    const size_t real = std::min(size_t(offsets[row + 1]) - size_t(offsets[row]), padding.width);
    for (size_t column = 0; column < padding.width; ++column) {
      const size_t item = column - (padding.left ? padding.width - real : 0);
      for (size_t i = 0; i < item_size; ++i) {
        table.push_back(item < real ? item_byte(offsets[row] + item, i) : fill[i % fill.size()]);
      }
    }
  }
  return table;
}

void check_padding(const Offsets& offsets, Input& input) {
  const Rows rows{offsets.data(), offsets.size() - 1};
  const Padding padding{size_t(input.between(0, input.rarely() ? 700 : 40)), input.flag()};
  Memory fill(input.one_of({1, 2, 3, 4, 8}));
  for (uint8_t& byte : fill) byte = input.any<uint8_t>();
  const size_t item_size = fill.size() * input.between(1, 3);
  Memory values(item_size * input.between(0, 255));
  for (size_t i = 0; i < values.size(); ++i) values[i] = uint8_t(i * 37 + i / 256);

  bool ascends = true;
  for (size_t row = 0; row < rows.count; ++row) ascends &= is_sound(offsets, row);
  try {
    Memory table(rows.count * padding.width * item_size), marks(rows.count * padding.width * fill.size());
    mark_rows(rows, bytes_of(fill), padding, marks.data());
    expect(marks == padded(offsets, fill.size(), {0}, padding, [&](size_t, size_t i) { return fill[i]; }),
           "the real items are marked");
    pad_rows(rows, bytes_of(values), item_size, bytes_of(fill), padding, table.data());
    const auto value_byte = [&](size_t position, size_t i) { return values[position * item_size + i]; };
    expect(table == padded(offsets, item_size, fill, padding, value_byte), "rows are cut or filled");
  } catch (const std::invalid_argument&) {
    expect(!ascends || size_t(offsets.back()) > values.size() / item_size, "sound rows are padded");
  }
}

}  // namespace

void fuzz(Input input) {
  Offsets offsets(input.between(1, 10));
  uint64_t end = 0;
  for (int64_t& offset : offsets)
    offset = end = input.rarely() ? input.any<int64_t>() : end + input.between(0, 24);
  check_gathering(offsets, input);
  check_padding(offsets, input);
}

}  // namespace feedline
