// Resampling through any affine map: each output pixel weighs its own patch of the source.

#include "render/sampler.h"

namespace feedline {
namespace {

template <typename Value>
class Warper : public Sampler {
 public:
  Warper(const Footprint& footprint, const Raster& raster) : footprint_(footprint), raster_(raster) {}

  void sample(int y, int left, int right, Planes out) override {
    for (int x = left; x < right; ++x) {
      const int column = footprint_.across.weigh(footprint_.x(x + 0.5, y + 0.5), across_);
      const int row = footprint_.down.weigh(footprint_.y(x + 0.5, y + 0.5), down_);
      float sums[4] = {};
      for (size_t j = 0; j < down_.size(); ++j) {
        const auto* values = reinterpret_cast<const Value*>(raster_.at(column, row + int(j)));
        for (size_t i = 0; i < across_.size(); ++i) {
          for (int c = 0; c < 4; ++c) sums[c] += down_[j] * across_[i] * values[4 * i + c];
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

}  // namespace

std::unique_ptr<Sampler> make_warper(const Footprint& footprint, const Raster& raster) {
  if (raster.floats()) return std::make_unique<Warper<float>>(footprint, raster);
  return std::make_unique<Warper<uint8_t>>(footprint, raster);
}

}  // namespace feedline
