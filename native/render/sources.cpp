#include "render/sources.h"

#include <cstring>

#include "fault.h"
#include "pixels/jpeg.h"

namespace feedline {
namespace {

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

// Gives the cached pixels that `out` then shows, if any.
CacheFile::Found load(const Source& source, const Rect& region, Raster& out) {
  if (source.pixels != nullptr) {
    (source.floats ? copy_pixels<4> : copy_pixels<1>)(source, region, out);
    return {};
  }
  const auto& [cache, key] = source.slot;
  if (const auto found = cache != nullptr ? cache->find(key) : CacheFile::Found{}) {
    out.borrow(found.pixels, key.rows, key.columns);
    return found;
  }
  if (cache != nullptr && source.jpeg.data == nullptr) {
    cache->abandon();
    throw CacheLost();
  }
  const bool keeps = cache != nullptr && cache->has_room(key);
  const Rect whole{0, 0, source.columns, source.rows};
  decode_jpeg({source.jpeg, source.height, source.width, source.shrink, keeps ? whole : region}, out);
  if (keeps) cache->keep(key, out.at(0, 0));
  return {};
}

}  // namespace

void DecodedSources::expect(size_t source, const Rect& region) {
  entries_[source].region = entries_[source].region.united(region);
  ++entries_[source].uses;
}

const Raster& DecodedSources::acquire(size_t source) {
  Entry& entry = entries_[source];
  const std::lock_guard<std::mutex> locked(entry.lock);
  if (entry.raster) return *entry.raster;
  SpareRaster raster = take_spare_raster();
  try {
    entry.cached = load(sources_[source], entry.region, *raster);
  } catch (const Fault& fault) {
    throw Fault(fault.what(), source);
  }
  entry.raster = std::move(raster);
  return *entry.raster;
}

void DecodedSources::release(size_t source) {
  Entry& entry = entries_[source];
  const std::lock_guard<std::mutex> locked(entry.lock);
  if (entry.cached && !entry.cached.is_still_there()) {
    sources_[source].slot.cache->abandon();
    throw CacheLost();
  }
  if (--entry.uses == 0) entry.raster.reset();
}

}  // namespace feedline
