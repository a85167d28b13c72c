// A JPEG's or PNG's header, with its EXIF block.

#include "pixels/header.h"

#include "target.h"

namespace feedline {

void fuzz(Input input) {
  const Memory picture = copy_of(input.rest());
  const Header header = read_header(bytes_of(picture));
  if (header.encoding == Encoding::kUnknown) return;
  expect(header.height > 0 && header.width > 0, "a picture has pixels");
  expect(header.orientation >= 1 && header.orientation <= 8, "the orientation is one of EXIF's");

  // Opening a dataset reads only the start of each file.
  const Memory start = copy_of({picture.data(), picture.size() / 2});
  const Header early = read_header(bytes_of(start));
  expect(early.encoding == Encoding::kUnknown ||
             (early.height == header.height && early.width == header.width &&
              early.orientation == header.orientation && early.encoding == header.encoding),
         "a file's start tells what the whole file tells, or nothing");
}

}  // namespace feedline
