#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

// One output row as three planes of floats. It stays in the first-level cache while layers are painted on it,
// and is then stored once.
namespace feedline {

using Planes = std::array<float*, 3>;

inline Planes advanced(const Planes& planes, int pixels) {
  return {planes[0] + pixels, planes[1] + pixels, planes[2] + pixels};
}

class Row {
 public:
  explicit Row(int width) : width_(width), values_(3 * size_t(width)) {}
  Planes planes() { return {values_.data(), values_.data() + width_, values_.data() + 2 * width_}; }

 private:
  size_t width_;
  std::vector<float> values_;
};

// To the range of uint8. The comparisons are ordered so that NaN becomes 0.
inline float clamped(float value) {
  value = value > 0.f ? value : 0.f;
  return value < 255.f ? value : 255.f;
}

void fill_row(Planes row, int count, const std::array<float, 3>& colour);
// `matrix` is 3x4, by rows.
void recolour_row(Planes row, int count, const std::array<float, 12>& matrix, bool clamps);
void clamp_row(Planes row, int count);
// row = (1 - weight) * row + weight * over
void blend_row(Planes row, Planes over, int count, float weight);

}  // namespace feedline
