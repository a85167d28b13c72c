#pragma once

#include <unistd.h>

#include <filesystem>
#include <string>

#include "target.h"

namespace feedline {

// The path of a file that holds `content` until the next call.
inline const std::string& file_with(const Memory& content) {
  static struct Scratch {
    std::string path = std::filesystem::temp_directory_path() / "feedline-fuzz-XXXXXX";
    const int descriptor = mkstemp(path.data());
    ~Scratch() { unlink(path.c_str()); }
  } scratch;
  const ssize_t size = content.size();
  const bool written = size == 0 || pwrite(scratch.descriptor, content.data(), size, 0) == size;
  expect(written && ftruncate(scratch.descriptor, size) == 0, "the scratch file can be written");
  return scratch.path;
}

}  // namespace feedline
