#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/common.h"
#include "fault.h"
#include "files/file.h"

namespace feedline {
namespace {

nb::list read_whole(nb::sequence paths, const std::vector<int64_t>& sizes, nb::handle memory) {
  std::vector<std::string> names;
  for (nb::handle path : paths) {
    PyObject* encoded = nullptr;
    if (PyUnicode_FSConverter(path.ptr(), &encoded) == 0) throw nb::python_error();
    names.emplace_back(nb::steal<nb::bytes>(encoded).c_str());
  }
  require(names.size() == sizes.size(), "one size per path");
  const Buffer buffer(memory, PyBUF_WRITABLE);
  {
    nb::gil_scoped_release released;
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

}  // namespace

void bind_files(nb::module_ module) { module.def("read_whole", &read_whole); }

}  // namespace feedline
