#pragma once

#include <memory>
#include <vector>

#include "pixels/raster.h"
#include "render/plan.h"

namespace feedline {

// A plan's pictures. Each is decoded once, at its first use, and its memory goes on to another after its
// last.
class DecodedSources {
 public:
  explicit DecodedSources(const std::vector<Source>& sources) : sources_(sources), entries_(sources.size()) {}

  // Announce every use before the first `acquire`.
  void expect(size_t source, const Rect& region);
  // Throws a Fault whose item is the source.
  const Raster& acquire(size_t source);
  void release(size_t source);

 private:
  struct Entry {
    Rect region;
    int uses = 0;
    std::unique_ptr<Raster> raster;
  };
  const std::vector<Source>& sources_;
  std::vector<Entry> entries_;
};

}  // namespace feedline
