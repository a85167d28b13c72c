#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/common.h"
#include "fault.h"
#include "files/file.h"
#include "files/frames.h"

namespace feedline {
namespace {

nb::list read_whole(nb::sequence paths, const std::vector<int64_t>& sizes, nb::handle memory) {
  const std::vector<std::string> names = encoded_paths(paths);
  require(names.size() == sizes.size(), "one size per path");
  const Buffer buffer(memory, PyBUF_WRITABLE);
  {
    GilReleased released;
    size_t start = 0;
    for (size_t i = 0; i < names.size(); start += sizes[i++]) {
      require(sizes[i] >= 0 && size_t(sizes[i]) <= buffer.size() - start, "the buffer is too small");
      const File file(names[i], i);
      if (file.size() != sizes[i] || file.read(0, sizes[i], buffer.data() + start, i) != sizes[i]) {
        throw Fault("has changed since the dataset was opened; open the dataset again", i);
      }
    }
  }
  nb::list contents;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    contents.append(slice(memory, start, size));
    start += size;
  }
  return contents;
}

nb::object sound_frames_in(nb::handle memory, bool thorough) {
  const Buffer buffer(memory);
  std::vector<uint32_t> sizes;
  {
    GilReleased released;
    sizes = sound_frames(buffer.bytes(), thorough);
  }
  return to_numpy(std::move(sizes));
}

}  // namespace

void bind_files(nb::module_ module) {
  module.def("read_whole", &read_whole);
  module.def("sound_frames", &sound_frames_in);
}

}  // namespace feedline
