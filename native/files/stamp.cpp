#include "files/stamp.h"

#include <sys/stat.h>

namespace feedline {

Stamp stamp_of(const std::string& path) {
  struct stat status;
  if (::stat(path.c_str(), &status) != 0) return {};
#ifdef __APPLE__
  const timespec modified = status.st_mtimespec, changed = status.st_ctimespec;
#else
  const timespec modified = status.st_mtim, changed = status.st_ctim;
#endif
  const auto nanoseconds = [](timespec time) {
    return int64_t(uint64_t(time.tv_sec) * 1000000000 + time.tv_nsec);
  };
  return {int64_t(status.st_ino), status.st_size, nanoseconds(modified), nanoseconds(changed)};
}

}  // namespace feedline
