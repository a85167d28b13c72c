#include "render/taps.h"

#include <algorithm>
#include <cmath>

namespace feedline {
namespace {

// Takes up the rounding of composed maps, so that a centre exactly on a pixel's edge always falls to one
// side.
constexpr double kTiny = 1e-7;

double filter_at(Filter filter, double distance) {
  const double x = std::abs(distance);
  if (filter != Filter::kBicubic) return std::max(1 - x, 0.0);
  // Catmull-Rom, as in Pillow.
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

// `low` is not negative, so the conversion rounds down.
int floor_within(double value, int low, int high) { return int(std::clamp<double>(value, low, high)); }

}  // namespace

Kernel::Kernel(Filter filter, bool antialias, double step, int first, int end)
    : filter(filter),
      stretch(antialias ? std::max(std::abs(step), 1.0) : 1.0),
      radius(filter == Filter::kNearest ? 0.5 : stretch * (filter == Filter::kBicubic ? 2 : 1)),
      first(first),
      end(end) {}

int Kernel::first_reached(double low) const { return floor_within(low - radius - 0.5, first, end - 1); }

int Kernel::end_reached(double high) const { return floor_within(high + radius + 1.5, first + 1, end); }

int Kernel::weigh(double centre, std::vector<float>& weights) const {
  weights.clear();
  if (filter != Filter::kNearest) {
    int start = floor_within(centre - radius + 0.5, first, end);
    const int stop = floor_within(centre + radius + 0.5, first, end);
    const double per_pixel = 1 / stretch;
    double sum = 0;
    for (int i = start; i < stop; ++i) {
      const double weight = filter_at(filter, (i + 0.5 - centre) * per_pixel);
      if (weights.empty() && std::abs(weight) < kTiny) {
        ++start;
      } else {
        weights.push_back(float(weight));
        sum += weight;
      }
    }
    while (!weights.empty() && std::abs(weights.back()) < kTiny) weights.pop_back();
    // With less than this inside the window, the weights would be mostly a bicubic's negative lobe.
    if (sum > 0.25 || (filter == Filter::kBilinear && !weights.empty())) {
      for (float& weight : weights) weight /= float(sum);
      return start;
    }
  }
  weights.assign(1, 1.f);
  return floor_within(centre + kTiny, first, end - 1);
}

Taps::Taps(const Kernel& kernel, double start, double step, int outputs) : starts(outputs), counts(outputs) {
  stride = (int(std::min<double>(2 * kernel.radius + 1, kernel.end - kernel.first)) + 2) & ~1;
  weights.resize(size_t(stride) * outputs);
  std::vector<float> row;
  for (int i = 0; i < outputs; ++i) {
    starts[i] = kernel.weigh(start + i * step, row);
    counts[i] = int(row.size());
    most = std::max(most, counts[i]);
    std::copy(row.begin(), row.end(), &weights[size_t(i) * stride]);
  }
}

std::vector<int16_t> Taps::fixed_point() const {
  constexpr int kOne = 1 << kWeightBits;
  std::vector<int16_t> fixed(weights.size());
  for (size_t i = 0; i < counts.size(); ++i) {
    double sum = 0;
    int given = 0;
    for (int k = 0; k < counts[i]; ++k) {
      sum += weights[i * stride + k];
      // Shifted to be positive, where conversion rounds down.
      const int due = k + 1 == counts[i] ? kOne : int((sum + 2) * kOne + 0.5) - 2 * kOne;
      fixed[i * stride + k] = int16_t(due - given);
      given = due;
    }
  }
  return fixed;
}

}  // namespace feedline
