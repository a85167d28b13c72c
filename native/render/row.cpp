#include "render/row.h"

#include <algorithm>

#include "cpu.h"

namespace feedline {
namespace {

inline void recolour(float* __restrict red, float* __restrict green, float* __restrict blue, int count,
                     const std::array<float, 12> m) {
  for (int x = 0; x < count; ++x) {
    const float r = red[x], g = green[x], b = blue[x];
    red[x] = m[0] * r + m[1] * g + m[2] * b + m[3];
    green[x] = m[4] * r + m[5] * g + m[6] * b + m[7];
    blue[x] = m[8] * r + m[9] * g + m[10] * b + m[11];
  }
}

}  // namespace

void fill_row(Planes row, int count, const std::array<float, 3>& colour) {
  vectorised([=] {
    for (int c = 0; c < 3; ++c) std::fill_n(row[c], count, colour[c]);
  });
}

void recolour_row(Planes row, int count, const std::array<float, 12>& matrix) {
  vectorised([=] { recolour(row[0], row[1], row[2], count, matrix); });
}

void clamp_row(Planes row, int count) {
  vectorised([=] {
    for (float* plane : row) {
      for (int x = 0; x < count; ++x) plane[x] = clamped(plane[x]);
    }
  });
}

void blend_row(Planes row, Planes over, int count, float weight) {
  vectorised([=] {
    for (int c = 0; c < 3; ++c) {
      for (int x = 0; x < count; ++x) row[c][x] += weight * (over[c][x] - row[c][x]);
    }
  });
}

}  // namespace feedline
