#pragma once

// The TensorProto that tf.io.serialize_tensor writes.

#include <optional>
#include <vector>

#include "bytes.h"

namespace feedline {

constexpr int kStringTensor = 7;

struct Tensor {
  int dtype = 0;  // TensorFlow's number for it
  std::vector<int64_t> shape;
  std::vector<uint8_t> numbers;  // little-endian, in the tensor's own type
  std::vector<Bytes> strings;
  size_t item_size = 0;
  size_t repeats = 0;  // how many more times the last number follows `numbers`
};

// Appends all of the tensor's numbers, with the repeats written out.
void append_numbers(const Tensor& tensor, std::vector<uint8_t>& to);

// Nothing, unless `message` is a tensor of a known type with as many values as its shape says.
std::optional<Tensor> parse_tensor(Bytes message);

}  // namespace feedline
