#include "core/workers.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <system_error>

#include "core/base.h"

namespace proton {
namespace {

struct Event {
  void set() {
    std::lock_guard hold(lock);
    happened = true;
    wake.notify_all();
  }
  bool wait(double seconds) {
    std::unique_lock hold(lock);
    return wake.wait_for(hold, std::chrono::duration<double>(seconds), [&] { return happened; });
  }

  std::mutex lock;
  std::condition_variable wake;
  bool happened = false;
};

struct SignalsBlocked {
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
  sigset_t before;
};

}  // namespace

struct Task::State {
  ~State() {
    if (getpid() == process && !is_joined) pthread_detach(thread);  // a forked child has no such thread
  }

  const pid_t process = getpid();
  Event ended;
  std::mutex joining;
  pthread_t thread;
  bool is_joined = true;
};

Task::Task(std::function<void()> body, const char* name) : state_(std::make_shared<State>()) {
  struct Job {
    std::shared_ptr<State> state;
    std::function<void()> body;
    const char* name;
  };
  auto run = [](void* given) -> void* {
    const std::unique_ptr<Job> job(static_cast<Job*>(given));
    pthread_setname_np(pthread_self(), job->name);
    guarded(job->body);
    job->state->ended.set();
    return nullptr;
  };
  std::unique_ptr<Job> job(new Job{state_, std::move(body), name});
  SignalsBlocked inherited;
  if (const int error = pthread_create(&state_->thread, nullptr, run, job.get()))
    throw std::system_error(error, std::generic_category(), "a thread could not be started");
  (void)job.release();
  state_->is_joined = false;
}

bool Task::wait(double seconds) const {
  if (!state_->ended.wait(seconds)) return false;
  std::lock_guard alone(state_->joining);
  const u64 until = read_clock(CLOCK_REALTIME) + u64(seconds * 1e9);
  const timespec deadline{time_t(until / 1'000'000'000), long(until % 1'000'000'000)};
  return state_->is_joined = state_->is_joined || !pthread_timedjoin_np(state_->thread, nullptr, &deadline);
}

struct Repeating::Stop : Event {
  const pid_t process = getpid();
};

Repeating::Repeating(double seconds, const char* name, std::function<void()> tick)
    : stop_(std::make_shared<Stop>()),
      task_(
          [seconds, stop = stop_, tick = std::move(tick)] {
            while (!stop->wait(seconds)) tick();
          },
          name) {}

Repeating::~Repeating() {
  if (getpid() == stop_->process) stop_->set();  // in a forked child the event's lock may be held
}

void Repeating::finish() {
  stop_->set();
  while (!task_.wait(1)) continue;
}

}  // namespace proton
