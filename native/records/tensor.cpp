#include "records/tensor.h"

#include "records/wire.h"

namespace feedline {
namespace {

enum TensorField {
  kDtype = 1,
  kShape = 2,
  kVersion = 3,
  kContent = 4,
  kFloats = 5,
  kDoubles = 6,
  kStrings = 8
};

// By TensorFlow's number for the type; 0 where it is not a plain number.
constexpr size_t kItemSizes[] = {0, 4, 8, 4, 1, 2, 1, 0, 0, 8, 1, 0, 0, 0, 2, 0, 0, 2, 0, 2, 0, 0, 4, 8};
constexpr int64_t kMostRepeatedValues = 1 << 24;

bool holds_integers(uint64_t field) {
  return field == 7 || field == 10 || field == 11 || field == 13 || field == 16 || field == 17;
}

void append(std::vector<uint8_t>& to, Bytes bytes) {
  to.insert(to.end(), bytes.data, bytes.data + bytes.size);
}

void add_lengths(Bytes shape, std::vector<int64_t>& lengths) {
  for_each_field(shape, 2, [&](Bytes dimension) {
    lengths.push_back(0);
    for (WireReader reader(dimension); reader.more();) {
      const uint64_t found = reader.varint();
      if (found == tag(1, kVarint)) {
        lengths.back() = reader.varint();
      } else {
        reader.skip(found);
      }
    }
  });
}

Tensor read_tensor(Bytes message) {
  Tensor tensor;
  std::vector<uint64_t> integers;
  bool has_shape = false, has_content = false;
  for (WireReader reader(message); reader.more();) {
    const uint64_t found = reader.varint(), field = found >> 3;
    if (found == tag(kDtype, kVarint)) {
      const uint64_t dtype = reader.varint();
      tensor.dtype = dtype < std::size(kItemSizes) ? dtype : 0;
    } else if (found == tag(kShape)) {
      has_shape = true;
      add_lengths(reader.delimited(), tensor.shape);
    } else if (found == tag(kVersion, kVarint)) {
      reader.varint();
    } else if (found == tag(kContent) || found == tag(kFloats) || found == tag(kDoubles)) {
      has_content |= field == kContent;
      append(tensor.numbers, reader.delimited());
    } else if (found == tag(kFloats, kFixed32) || found == tag(kDoubles, kFixed64)) {
      append(tensor.numbers, reader.take(field == kFloats ? 4 : 8));
    } else if (found == tag(kStrings)) {
      tensor.strings.push_back(reader.delimited());
    } else if (holds_integers(field) && (found & 7) == kVarint) {
      integers.push_back(reader.varint());
    } else if (holds_integers(field) && (found & 7) == kDelimited) {
      for (WireReader packed(reader.delimited()); packed.more();) integers.push_back(packed.varint());
    } else {
      throw Malformed();
    }
  }
  int64_t count = 1;
  for (const int64_t length : tensor.shape) {
    if (length < 0 || length > INT32_MAX || __builtin_mul_overflow(count, length, &count)) throw Malformed();
  }
  if (!has_shape || count > INT32_MAX || tensor.shape.size() > 16) throw Malformed();
  if (tensor.dtype == kStringTensor) {
    if (tensor.strings.size() != size_t(count)) throw Malformed();
    return tensor;
  }
  const size_t item_size = kItemSizes[tensor.dtype], wanted = count * item_size;
  if (item_size == 0) throw Malformed();
  std::vector<uint8_t>& numbers = tensor.numbers;
  for (const uint64_t& value : integers)
    append(numbers, {reinterpret_cast<const uint8_t*>(&value), item_size});
  // In a typed list, the last value stands for all that follow it.
  if (!has_content && !numbers.empty() && numbers.size() % item_size == 0 && count <= kMostRepeatedValues) {
    if (numbers.size() < wanted) tensor.repeats = (wanted - numbers.size()) / item_size;
  }
  if (numbers.size() + tensor.repeats * item_size != wanted) throw Malformed();
  tensor.item_size = item_size;
  return tensor;
}

}  // namespace

void append_numbers(const Tensor& tensor, std::vector<uint8_t>& to) {
  append(to, {tensor.numbers.data(), tensor.numbers.size()});
  const size_t written = to.size();
  to.resize(written + tensor.repeats * tensor.item_size);
  for (size_t at = written; at < to.size(); ++at) to[at] = to[at - tensor.item_size];
}

std::optional<Tensor> parse_tensor(Bytes message) {
  if (message.size == 0 || message.data[0] != tag(kDtype, kVarint)) return std::nullopt;
  try {
    return read_tensor(message);
  } catch (const Malformed&) {
    return std::nullopt;
  }
}

}  // namespace feedline
