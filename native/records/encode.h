#pragma once

// Columns into framed Examples.

#include <string>
#include <vector>

#include "records/example.h"

namespace feedline {

// Row i holds the values from offsets[i] up to offsets[i + 1], of whichever array its kind names.
struct StoredColumn {
  std::string key;
  Kind kind = Kind::kNone;
  const int64_t* offsets = nullptr;
  const int64_t* integers = nullptr;
  const float* floats = nullptr;
  std::vector<Bytes> strings;
};

class Encoder {
 public:
  // Measures the records. The columns outlive the encoder.
  Encoder(const std::vector<StoredColumn>& columns, size_t rows);

  const std::vector<uint32_t>& frame_sizes() const { return frame_sizes_; }
  size_t total_size() const { return total_size_; }
  void write(uint8_t* out) const;

 private:
  const std::vector<StoredColumn>& columns_;
  std::vector<size_t> content_sizes_;  // [row][column]
  std::vector<uint32_t> features_sizes_, frame_sizes_;
  size_t total_size_ = 0;
};

}  // namespace feedline
