#include <nanobind/stl/vector.h>

#include <cstring>

#include "bindings/common.h"
#include "pixels/header.h"
#include "pixels/jpeg.h"
#include "records/crc32c.h"

namespace feedline {
namespace {

// Keeps the GIL: a header takes less time to read than the GIL takes to win back.
nb::object read_headers(nb::iterable pictures) {
  std::vector<int32_t> table;
  for (nb::handle picture : pictures) {
    const Header header = read_header(Buffer(picture).bytes());
    table.insert(table.end(), {header.height, header.width, header.orientation, int32_t(header.encoding)});
  }
  const size_t count = table.size() / 4;
  return to_numpy(std::move(table), {count, 4});
}

using RgbArray = nb::ndarray<uint8_t, nb::shape<-1, -1, 3>, nb::c_contig, nb::device::cpu>;

void decode_whole_jpeg(nb::handle encoded, RgbArray out) {
  const Buffer jpeg(encoded);
  const int height = out.shape(0), width = out.shape(1);
  nb::gil_scoped_release released;
  Raster raster;
  decode_jpeg({jpeg.bytes(), height, width, 1, {0, 0, width, height}}, raster);
  const uint8_t* pixels = raster.at(0, 0);
  uint8_t* rgb = out.data();
  // Four bytes move at once; the spare one is overwritten by the next pixel.
  const size_t last = size_t(height) * width - 1;
  for (size_t i = 0; i < last; ++i) std::memcpy(rgb + 3 * i, pixels + 4 * i, 4);
  std::memcpy(rgb + 3 * last, pixels + 4 * last, 3);
}

// 64 bits: the checksums of the two halves.
std::vector<uint64_t> fingerprints(nb::iterable contents) {
  std::deque<Buffer> buffers;
  for (nb::handle content : contents) buffers.emplace_back(content);
  nb::gil_scoped_release released;
  std::vector<uint64_t> prints;
  for (const Buffer& buffer : buffers) {
    const size_t half = buffer.size() / 2;
    prints.push_back(uint64_t{crc32c({buffer.data(), half})} << 32 |
                     crc32c({buffer.data() + half, buffer.size() - half}));
  }
  return prints;
}

}  // namespace

void bind_pixels(nb::module_ module) {
  module.def("read_headers", &read_headers);
  module.def("fingerprints", &fingerprints);
  module.def("decode_jpeg", &decode_whole_jpeg, nb::arg("encoded"), nb::arg("out").noconvert());
  const char* version = jpeg_library_version();
  module.attr("JPEG_LIBRARY_VERSION") = version != nullptr ? nb::cast(version) : nb::none();
}

}  // namespace feedline
