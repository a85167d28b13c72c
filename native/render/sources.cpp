#include "render/sources.h"

#include <cstring>

#include "fault.h"
#include "files/file.h"
#include "pixels/jpeg.h"

namespace feedline {
namespace {

// Enough for a mosaic that is mixed with another, without holding on to one giant picture's memory.
constexpr size_t kMostSpares = 16, kLargestSpare = 96 << 20;
thread_local std::vector<std::unique_ptr<Raster>> spares;

template <size_t kValueSize>
void copy_pixels(const Source& source, const Rect& region, Raster& out) {
  out.reset(region, source.floats ? PixelType::kFourFloats : PixelType::kThreeBytes);
  const ptrdiff_t pixel_stride = source.pixel_stride, channel_stride = source.channel_stride;
  for (int y = region.top; y < region.bottom; ++y) {
    const uint8_t* from = source.pixels + y * source.row_stride + region.left * pixel_stride;
    uint8_t* to = out.at(region.left, y);
    if (kValueSize == 1 && pixel_stride == 3 && channel_stride == 1) {
      std::memcpy(to, from, out.stride());
      continue;
    }
    for (int x = region.width(); x > 0; --x, from += pixel_stride) {
      for (int c = 0; c < 3; ++c, to += kValueSize) std::memcpy(to, from + c * channel_stride, kValueSize);
      if constexpr (kValueSize == 4) to = std::fill_n(to, kValueSize, 0);
    }
  }
}

void read_rows(const Source& source, const Rect& region, Raster& out) {
  out.reset({0, region.top, source.columns, region.bottom}, PixelType::kThreeBytes);
  const int64_t start = source.offset + region.top * out.stride(), size = region.height() * out.stride();
  if (read_at(source.file, start, size, out.at(0, region.top), 0) != size)
    throw Fault("its cache file was cut");
}

void load(const Source& source, const Rect& region, Raster& out) {
  if (source.file >= 0) return read_rows(source, region, out);
  if (source.pixels != nullptr) return (source.floats ? copy_pixels<4> : copy_pixels<1>)(source, region, out);
  decode_jpeg({source.jpeg, source.height, source.width, source.shrink, region}, out);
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
