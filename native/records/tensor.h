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
};

// Nothing, unless `message` is a tensor of a known type with as many values as its shape says.
std::optional<Tensor> parse_tensor(Bytes message);

}  // namespace feedline
