#pragma once

#include <cstdint>
#include <vector>

#include "render/plan.h"

// Which source pixels make an output pixel along one axis, and with what weights.
namespace feedline {

// A filter stretched to one axis of a source.
struct Kernel {
  // `step` is how many source pixels one output pixel spans. Only pixels from `first` up to `end` may be
  // read.
  Kernel(Filter filter, bool antialias, double step, int first, int end);

  struct Weighed {
    int start, count;
  };

  // Writes the weights, which sum to 1, for a pixel whose centre falls at `centre`. Zeros may follow them, up
  // to `most_taps`.
  Weighed weigh(double centre, float* weights) const;
  int most_taps() const;
  // The pixels that centres between `low` and `high` can reach.
  int first_reached(double low) const;
  int end_reached(double high) const;

  Filter filter;
  double stretch, radius;
  int first, end;
};

struct Taps {
  static constexpr int kWeightBits = 14;

  // Output pixel i has its centre at `start + i * step`.
  Taps(const Kernel& kernel, double start, double step, int outputs);

  // Integer weights that sum to exactly 1 << kWeightBits, so that a flat colour stays flat.
  std::vector<int16_t> fixed_point() const;

  int most = 1;  // the largest count
  int stride;    // of `weights`: even, and rows end in zeros
  std::vector<int32_t> starts, counts;
  std::vector<float> weights;
};

}  // namespace feedline
