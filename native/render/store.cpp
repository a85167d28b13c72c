#include "render/store.h"

#include <cstring>

#include "cpu.h"

namespace feedline {
namespace {

template <typename To, typename From>
To same_bits(From from) {
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

constexpr uint32_t kInfinity = 0x7F800000, kMagnitude = 0x7FFFFFFF;

// Drops the low bits, rounding to the nearest and ties to even.
uint32_t rounded_off(uint32_t bits, int dropped) {
  return (bits + (1u << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

uint16_t to_bfloat16(float value) {
  const auto bits = same_bits<uint32_t>(value);
  return uint16_t((bits & kMagnitude) > kInfinity ? 0x7FC0 : rounded_off(bits, 16));
}

uint16_t to_float16(float value) {
  constexpr uint32_t kBiasDifference = 112u << 23, kSmallestNormal = 113u << 23, kTooLarge = 143u << 23;
  const uint32_t bits = same_bits<uint32_t>(value), magnitude = bits & kMagnitude;
  // Floats next to 0.5 are spaced as subnormal halves are, so this addition does their rounding.
  const uint32_t subnormal =
      same_bits<uint32_t>(same_bits<float>(magnitude) + 0.5f) - same_bits<uint32_t>(0.5f);
  uint32_t half = magnitude < kSmallestNormal ? subnormal : rounded_off(magnitude - kBiasDifference, 13);
  half = magnitude < kTooLarge ? half : 0x7C00;
  half = magnitude > kInfinity ? 0x7E00 : half;
  return uint16_t(half | (bits >> 16 & 0x8000));
}

// `convert` takes a value, its channel's offset and its channel's divisor.
template <typename Value, typename Convert>
void store(Planes row, const Format& format, const Output& output, int y, Convert convert) {
  const size_t width = output.width;
  const auto offset = format.offset, divisor = format.divisor;
  if (format.channels_last && format.channels == 3) {
    Value* __restrict out = reinterpret_cast<Value*>(output.data) + 3 * width * y;
    for (size_t x = 0; x < width; ++x) {
      for (int c = 0; c < 3; ++c) out[3 * x + c] = convert(row[c][x], offset[c], divisor[c]);
    }
    return;
  }
  for (int c = 0; c < format.channels; ++c) {
    Value* __restrict out = reinterpret_cast<Value*>(output.data) + (size_t(c) * output.height + y) * width;
    const float* __restrict in = row[c];
    for (size_t x = 0; x < width; ++x) out[x] = convert(in[x], offset[c], divisor[c]);
  }
}

// A true division: the product with 1/255 differs from it in the last bit.
float normalised(float value, float offset, float divisor) { return (value - offset) / divisor; }

}  // namespace

void store_row(Planes row, const Format& format, const Output& output, int y) {
  vectorised([&] {
    switch (format.type) {
      case ValueType::kUint8:
        return store<uint8_t>(row, format, output, y, [](float value, float, float) {
          return uint8_t(int32_t(clamped(value + 0.5f)));
        });
      case ValueType::kFloat32:
        return store<float>(row, format, output, y, [](auto... terms) { return normalised(terms...); });
      case ValueType::kFloat16:
        return store<uint16_t>(row, format, output, y,
                               [](auto... terms) { return to_float16(normalised(terms...)); });
      case ValueType::kBfloat16:
        return store<uint16_t>(row, format, output, y,
                               [](auto... terms) { return to_bfloat16(normalised(terms...)); });
    }
  });
}

}  // namespace feedline
