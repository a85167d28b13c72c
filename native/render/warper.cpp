// Resampling through any affine map: each output pixel weighs its own patch of the source.

#include <cmath>
#include <cstring>

#include "cpu.h"
#include "render/sampler.h"

#ifdef FEEDLINE_X86
#include <immintrin.h>
#endif

namespace feedline {
namespace {

// Any filter and any type of value, one pixel at a time.
template <typename Value>
class GeneralWarper : public Sampler {
 public:
  GeneralWarper(const Footprint& footprint, const Raster& raster) : footprint_(footprint), raster_(raster) {}

  void sample(int y, int left, int right, Planes out) override {
    const size_t spacing = raster_.pixel_size() / sizeof(Value);
    for (int x = left; x < right; ++x) {
      const int column = footprint_.across.weigh(footprint_.x(x + 0.5, y + 0.5), across_);
      const int row = footprint_.down.weigh(footprint_.y(x + 0.5, y + 0.5), down_);
      float sums[3] = {};
      for (size_t j = 0; j < down_.size(); ++j) {
        const auto* values = reinterpret_cast<const Value*>(raster_.at(column, row + int(j)));
        for (size_t i = 0; i < across_.size(); ++i) {
          for (int c = 0; c < 3; ++c) sums[c] += down_[j] * across_[i] * values[spacing * i + c];
        }
      }
      for (int c = 0; c < 3; ++c) out[c][x - left] = sums[c];
    }
  }

 private:
  const Footprint footprint_;
  const Raster& raster_;
  std::vector<float> across_, down_;
};

constexpr int kRun = 64, kMostTaps = 16;

int tap_count(const Kernel& kernel) {
  return int(std::min(std::ceil(2 * kernel.radius - 1e-4), kMostTaps + 1.0));
}

// Triangle taps along one axis, for a run of output pixels.
struct RunTaps {
  // Pixels from `first` up to `end` may be read; one lies `spacing` bytes after another in memory.
  RunTaps(const Kernel& kernel, int first, int end, int spacing)
      : count(tap_count(kernel)),
        first(first),
        length(end - first),
        spacing(spacing),
        radius(float(kernel.radius)),
        slope(float(1 / kernel.stretch)) {}

  void aim(double start, double step) {
    vectorised([&, origin = float(start - first), pace = float(step), last = length - 1, reach = radius,
                fall = slope, gap = spacing] {
      float centres[kRun], sums[kRun];
      int32_t starts[kRun];
      for (int x = 0; x < kRun; ++x) {
        centres[x] = std::min(std::max(origin + float(x) * pace, 0.f), float(last + 1));
        starts[x] = std::min(int32_t(std::max(centres[x] - reach + 0.5f, 0.f)), last);
        sums[x] = 0;
      }
      for (int k = 0; k < count; ++k) {
        for (int x = 0; x < kRun; ++x) {
          const int32_t pixel = starts[x] + k;
          const float weight = std::max(1 - std::abs(float(pixel) + 0.5f - centres[x]) * fall, 0.f);
          weights[k][x] = pixel <= last ? weight : 0.f;
          offsets[k][x] = std::min(pixel, last) * gap;
          sums[x] += weights[k][x];
        }
      }
      for (int k = 0; k < count; ++k) {
        for (int x = 0; x < kRun; ++x) weights[k][x] /= sums[x];
      }
    });
  }

  const int count, first, length, spacing;
  const float radius, slope;
  alignas(32) float weights[kMostTaps][kRun];
  alignas(32) int32_t offsets[kMostTaps][kRun];
};

void weigh_patches(const uint8_t* pixels, const RunTaps& across, const RunTaps& down, int from, int to,
                   Planes out) {
  for (int x = from; x < to; ++x) {
    float sums[3] = {};
    for (int j = 0; j < down.count; ++j) {
      for (int i = 0; i < across.count; ++i) {
        const uint8_t* pixel = pixels + down.offsets[j][x] + across.offsets[i][x];
        const float weight = down.weights[j][x] * across.weights[i][x];
        for (int c = 0; c < 3; ++c) sums[c] += weight * float(pixel[c]);
      }
    }
    for (int c = 0; c < 3; ++c) out[c][x] = sums[c];
  }
}

#ifdef FEEDLINE_X86
// One output pixel in each lane. Returns how many it made: the multiple of eight below `count`.
[[gnu::target("avx2")]] int weigh_patches_avx2(const uint8_t* pixels, const RunTaps& across,
                                               const RunTaps& down, int count, Planes out) {
  const __m256i low_byte = _mm256_set1_epi32(0xFF);
  int x = 0;
  for (; x + 8 <= count; x += 8) {
    __m256 sums[3] = {};
    for (int j = 0; j < down.count; ++j) {
      const __m256i rows = _mm256_load_si256(reinterpret_cast<const __m256i*>(&down.offsets[j][x]));
      for (int i = 0; i < across.count; ++i) {
        const __m256i columns = _mm256_load_si256(reinterpret_cast<const __m256i*>(&across.offsets[i][x]));
        const __m256i taps =
            _mm256_i32gather_epi32(reinterpret_cast<const int*>(pixels), _mm256_add_epi32(rows, columns), 1);
        const __m256 weight =
            _mm256_mul_ps(_mm256_load_ps(&down.weights[j][x]), _mm256_load_ps(&across.weights[i][x]));
        for (int c = 0; c < 3; ++c) {
          const __m256 channel =
              _mm256_cvtepi32_ps(_mm256_and_si256(_mm256_srli_epi32(taps, 8 * c), low_byte));
          sums[c] = _mm256_add_ps(sums[c], _mm256_mul_ps(weight, channel));
        }
      }
    }
    for (int c = 0; c < 3; ++c) _mm256_storeu_ps(out[c] + x, sums[c]);
  }
  return x;
}
#endif

// The usual case, bilinear or nearest on uint8, for a run of pixels at a time.
class ByteWarper : public Sampler {
 public:
  ByteWarper(const Footprint& footprint, const Raster& raster, const Rect& reach)
      : x_(footprint.x),
        y_(footprint.y),
        pixels_(raster.at(reach.left, reach.top)),
        across_(footprint.across, reach.left, reach.right, int(raster.pixel_size())),
        down_(footprint.down, reach.top, reach.bottom, int(raster.stride())) {}

  void sample(int y, int left, int right, Planes out) override {
    for (int x = left; x < right; x += kRun) {
      across_.aim(x_(x + 0.5, y + 0.5), x_.dx);
      down_.aim(y_(x + 0.5, y + 0.5), y_.dx);
      const int count = std::min(kRun, right - x);
      int done = 0;
#ifdef FEEDLINE_X86
      if (use_avx2()) done = weigh_patches_avx2(pixels_, across_, down_, count, advanced(out, x - left));
#endif
      weigh_patches(pixels_, across_, down_, done, count, advanced(out, x - left));
    }
  }

 private:
  const Linear x_, y_;
  const uint8_t* const pixels_;
  RunTaps across_, down_;
};

}  // namespace

std::unique_ptr<Sampler> make_warper(const Footprint& footprint, const Raster& raster) {
  if (raster.floats()) return std::make_unique<GeneralWarper<float>>(footprint, raster);
  const bool few_taps = std::max(tap_count(footprint.across), tap_count(footprint.down)) <= kMostTaps;
  if (few_taps && footprint.across.filter != Filter::kBicubic) {
    return std::make_unique<ByteWarper>(footprint, raster, footprint.reach());
  }
  return std::make_unique<GeneralWarper<uint8_t>>(footprint, raster);
}

}  // namespace feedline
