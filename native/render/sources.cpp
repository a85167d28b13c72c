#include "render/sources.h"

#include <cstring>

#include "fault.h"
#include "pixels/jpeg.h"

namespace feedline {
namespace {

// Enough for a mosaic that is mixed with another, without holding on to one giant picture's memory.
constexpr size_t kMostSpares = 16, kLargestSpare = 96 << 20;
thread_local std::vector<std::unique_ptr<Raster>> spares;

template <size_t kValueSize>
void copy_pixels(const Source& source, const Rect& region, Raster& out) {
  const ptrdiff_t pixel_stride = source.pixel_stride, channel_stride = source.channel_stride;
  for (int y = region.top; y < region.bottom; ++y) {
    const uint8_t* from = source.pixels + y * source.row_stride + region.left * pixel_stride;
    uint8_t* to = out.at(region.left, y);
    for (int x = region.width(); x > 0; --x, from += pixel_stride, to += 4 * kValueSize) {
      for (int c = 0; c < 3; ++c) std::memcpy(to + c * kValueSize, from + c * channel_stride, kValueSize);
      std::memset(to + 3 * kValueSize, 0, kValueSize);
    }
  }
}

void load(const Source& source, const Rect& region, Raster& out) {
  if (source.pixels == nullptr) {
    return decode_jpeg({source.jpeg, source.height, source.width, source.shrink, region}, out);
  }
  out.reset(region, source.floats);
  (source.floats ? copy_pixels<4> : copy_pixels<1>)(source, region, out);
}

}  // namespace

void DecodedSources::expect(size_t source, const Rect& region) {
  entries_[source].region = entries_[source].region.united(region);
  ++entries_[source].uses;
}

const Raster& DecodedSources::acquire(size_t source) {
  Entry& entry = entries_[source];
  if (entry.raster) return *entry.raster;
  if (spares.empty()) spares.push_back(std::make_unique<Raster>());
  entry.raster = std::move(spares.back());
  spares.pop_back();
  try {
    load(sources_[source], entry.region, *entry.raster);
  } catch (const Fault& fault) {
    throw Fault(fault.what(), source);
  }
  return *entry.raster;
}

void DecodedSources::release(size_t source) {
  Entry& entry = entries_[source];
  if (--entry.uses > 0) return;
  if (spares.size() < kMostSpares && entry.raster->capacity() <= kLargestSpare) {
    spares.push_back(std::move(entry.raster));
  }
  entry.raster.reset();
}

}  // namespace feedline
