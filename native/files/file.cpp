#include "files/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "fault.h"

namespace feedline {
namespace {

Fault unreadable(int error, int64_t item) {
  return Fault("cannot be read (" + std::generic_category().message(error) + ")", item);
}

}  // namespace

File::File(const std::string& path, int64_t item) : descriptor_(::open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ < 0) throw unreadable(errno, item);
  struct stat status;
  if (::fstat(descriptor_, &status) != 0) {
    const int error = errno;
    ::close(descriptor_);
    throw unreadable(error, item);
  }
#ifdef __APPLE__
  const timespec modified = status.st_mtimespec;
#else
  const timespec modified = status.st_mtim;
#endif
  size_ = status.st_size;
  modified_ns_ = int64_t{modified.tv_sec} * 1000000000 + modified.tv_nsec;
}

File::~File() { ::close(descriptor_); }

int64_t read_at(int descriptor, int64_t offset, int64_t size, uint8_t* out, int64_t item) {
  int64_t done = 0;
  while (done < size) {
    const ssize_t count = ::pread(descriptor, out + done, size - done, offset + done);
    if (count == 0) break;
    if (count > 0) {
      done += count;
    } else if (errno != EINTR) {
      throw unreadable(errno, item);
    }
  }
  return done;
}

}  // namespace feedline
