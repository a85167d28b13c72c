#pragma once

#include <cstddef>
#include <cstdint>

#include "pixels/raster.h"
#include "render/row.h"

// The inner loops that resample uint8 pixels. All arithmetic is on integers, so every version gives the same
// bits.
namespace feedline {

// Between the vertical and the horizontal pass a value keeps this many bits after the point.
constexpr int kBetweenBits = 6;
// Output pixels are made in blocks of this many.
constexpr int kBlock = 8;

struct ResampleKernels {
  // Splits `count` pixels into planes. With `mirrored`, they run leftwards from `pixels`.
  void (*split)(const uint8_t* pixels, bool mirrored, int count, Planes out);

  // A weighted sum of `taps` rows of `size` bytes. `weights` is padded to an even length. It may work up to
  // the next multiple of 32 values.
  void (*vertical)(const uint8_t* first_row, size_t stride, const int16_t* weights, int taps, size_t size,
                   int16_t* out);

  // Weighted sums along a row, for `blocks` blocks. `weights` is [block][pair of taps][pixel][2].
  void (*horizontal)(const int16_t* row, const int32_t* starts, const int16_t* weights, int pairs, int blocks,
                     Planes out);
};

const ResampleKernels& resample_kernels(PixelType type);

}  // namespace feedline
