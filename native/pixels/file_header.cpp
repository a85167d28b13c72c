#include "pixels/file_header.h"

#include <algorithm>
#include <string>
#include <string_view>

namespace feedline {
namespace {

using namespace std::string_view_literals;

constexpr int64_t kUsualJpegHeader = 2 << 10, kUsualPngHeader = 8 << 10, kLargestJpegHeader = 1 << 20;
constexpr int64_t kLargestExif = 66 << 10;
constexpr size_t kPngHeaderSize = 33;
constexpr std::string_view kPngEnd = "\0\0\0\0IEND\xAE\x42\x60\x82"sv;

std::string_view read_part(const File& file, int64_t offset, int64_t size, std::vector<uint8_t>& scratch) {
  size = std::clamp<int64_t>(file.size() - offset, 0, size);
  if (scratch.size() < size_t(size)) scratch.resize(size);
  return {reinterpret_cast<const char*>(scratch.data()), size_t(file.read(offset, size, scratch.data(), 0))};
}

Header header_in(std::string_view bytes) {
  return read_header({reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()});
}

bool holds(std::string_view bytes, std::string_view part) { return bytes.find(part) != bytes.npos; }

// EXIF may stand before a PNG's pixels or after them. Where it does neither, they need not be read.
Header read_png_header(const File& file, std::vector<uint8_t>& scratch) {
  const std::string_view start = read_part(file, 0, kUsualPngHeader, scratch);
  if (file.size() <= kUsualPngHeader) return header_in(start);
  if (!holds(start, "IDAT") || holds(start, "eXIf")) return {};
  const std::string bare = std::string(start.substr(0, kPngHeaderSize)).append(kPngEnd);
  const auto end = read_part(file, std::max<int64_t>(0, file.size() - kLargestExif), kLargestExif, scratch);
  const bool is_whole = end.size() >= kPngEnd.size() && end.substr(end.size() - kPngEnd.size()) == kPngEnd;
  return is_whole && !holds(end, "eXIf") ? header_in(bare) : Header{};
}

}  // namespace

Header read_file_header(const File& file, std::vector<uint8_t>& scratch) {
  for (int64_t size = kUsualJpegHeader; size <= kLargestJpegHeader; size *= 8) {
    const std::string_view start = read_part(file, 0, size, scratch);
    if (start.substr(0, 4) == "\x89PNG") return read_png_header(file, scratch);
    const Header header = header_in(start);
    const bool is_jpeg = start.substr(0, 2) == "\xFF\xD8";
    if (header.encoding != Encoding::kUnknown || !is_jpeg || size >= file.size()) return header;
  }
  return {};
}

}  // namespace feedline
