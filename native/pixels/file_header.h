#pragma once

#include <vector>

#include "files/file.h"
#include "pixels/header.h"

namespace feedline {

// As `read_header`, from as little of the file as will do. Where that would be much, the encoding is unknown.
// `scratch` is memory to reuse from file to file.
Header read_file_header(const File& file, std::vector<uint8_t>& scratch);

}  // namespace feedline
