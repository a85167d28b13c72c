#include "render/row.h"

#include <algorithm>

#include "cpu.h"

// Plain loops, which the compiler vectorises: once for any processor and once for AVX2.
namespace feedline {
namespace {

#ifdef FEEDLINE_X86
template <typename Loop>
[[gnu::target("avx2"), gnu::flatten]] void run_with_avx2(Loop loop) {
  loop();
}
#endif

template <typename Loop>
void vectorised(Loop loop) {
#ifdef FEEDLINE_X86
  if (use_avx2()) return run_with_avx2(loop);
#endif
  loop();
}

inline void recolour(float* __restrict red, float* __restrict green, float* __restrict blue, int count,
                     const std::array<float, 12> m) {
  for (int x = 0; x < count; ++x) {
    const float r = red[x], g = green[x], b = blue[x];
    red[x] = m[0] * r + m[1] * g + m[2] * b + m[3];
    green[x] = m[4] * r + m[5] * g + m[6] * b + m[7];
    blue[x] = m[8] * r + m[9] * g + m[10] * b + m[11];
  }
}

// The comparisons are ordered so that NaN becomes 0.
inline float clamped(float value) {
  value = value > 0.f ? value : 0.f;
  return value < 255.f ? value : 255.f;
}

inline void store_floats(const float* __restrict in, float* __restrict out, int count, float offset,
                         float divisor) {
  // A true division: the product with 1/255 differs from it in the last bit.
  for (int x = 0; x < count; ++x) out[x] = (in[x] - offset) / divisor;
}

inline void store_bytes(const float* __restrict in, uint8_t* __restrict out, int count) {
  for (int x = 0; x < count; ++x) out[x] = uint8_t(int32_t(clamped(in[x] + 0.5f)));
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

void store_row(Planes row, const Format& format, const Output& output, int y) {
  vectorised([&] {
    for (int c = 0; c < format.channels; ++c) {
      const size_t start = (size_t(c) * output.height + y) * output.width;
      if (format.type == ValueType::kUint8) {
        store_bytes(row[c], output.data + start, output.width);
      } else {
        float* out = reinterpret_cast<float*>(output.data) + start;
        store_floats(row[c], out, output.width, format.offset[c], format.divisor[c]);
      }
    }
  });
}

}  // namespace feedline
