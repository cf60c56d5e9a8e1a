// Preloaded in sanitized runs: a fork waits until the other threads sleep.
//
// The C library's allocator is safe across a fork. That of GCC 12's AddressSanitizer is not: a child inherits any lock
// that another thread holds in it, and hangs in `malloc`. A thread that sleeps holds none.
#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

bool is_busy(const char* thread) {
  char path[300], text[128] = "";
  std::snprintf(path, sizeof path, "/proc/self/task/%s/stat", thread);
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  const bool is_read = file >= 0 && read(file, text, sizeof text - 1) > 0;
  if (file >= 0) close(file);
  const char* after_name = is_read ? std::strrchr(text, ')') : nullptr;
  return !after_name || after_name[2] != 'S';
}

bool any_other_is_busy() {
  DIR* threads = opendir("/proc/self/task");
  if (!threads) return false;
  bool found = false;
  while (const dirent* entry = readdir(threads))
    if (const int id = std::atoi(entry->d_name); id && id != gettid()) found |= is_busy(entry->d_name);
  closedir(threads);
  return found;
}

// One look is not enough, since a thread may wake one that has been looked at and then go to sleep itself.
void wait_for_quiet() {
  constexpr int kLooks = 3, kMostTries = 5000;
  for (int quiet = 0, tries = 0; quiet < kLooks && tries < kMostTries; tries++)
    if (any_other_is_busy())
      quiet = 0, usleep(200);
    else
      quiet++;
}

// Registered first, so it runs last, with the GIL and the collector's locks held.
const int registered = pthread_atfork(wait_for_quiet, nullptr, nullptr);

}  // namespace
