#include "core/workers.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <thread>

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

void spawn(const char* name, std::function<void()> body) {
  SignalsBlocked inherited;
  std::thread([name, body = std::move(body)] {
    pthread_setname_np(pthread_self(), name);
    guarded(body);
  }).detach();
}

struct Task::State : Event {};

Task::Task(std::function<void()> body) : state_(std::make_shared<State>()) {
  spawn("proton-task", [state = state_, body = std::move(body)] {
    guarded(body);
    state->set();
  });
}

bool Task::wait(double seconds) const { return state_->wait(seconds); }

std::shared_ptr<void> every(double seconds, const char* name, std::function<void()> tick) {
  auto stop = std::make_shared<Event>();
  spawn(name, [=] {
    while (!stop->wait(seconds)) tick();
  });
  return std::shared_ptr<void>(stop.get(), [stop, pid = getpid()](void*) {
    if (getpid() == pid) stop->set();  // a forked child has no such thread, and the event's lock may be held
  });
}

}  // namespace proton
