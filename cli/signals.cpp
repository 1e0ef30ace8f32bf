#include "cli/signals.hpp"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <initializer_list>

#include "core/partial_files.hpp"

namespace moesim {
namespace {

std::atomic<bool> interrupt_seen = false;

extern "C" void end_by_signal(int signal) {
  detail::abandon_partial_files();
  std::signal(signal, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  std::raise(signal);
  // The first process of a container outlives a signal that it does not handle.
  _exit(128 + signal);
}

// A terminal that closes sends SIGHUP twice: from the shell, and from the kernel.
extern "C" void note_interrupt(int signal) {
  if (interrupt_seen.exchange(true) && signal != SIGHUP) end_by_signal(signal);
  // Ctrl-C also ends whatever reads the output, such as tee, and the results are yet to be saved.
  std::signal(SIGPIPE, SIG_IGN);
}

void handle_signal(int signal, void (*handler)(int)) {
  struct sigaction action {};
  action.sa_handler = handler;
  action.sa_flags = SA_RESTART;
  sigfillset(&action.sa_mask);
  sigaction(signal, &action, nullptr);
}

// As nohup leaves SIGHUP.
bool signal_is_ignored(int signal) {
  struct sigaction action {};
  sigaction(signal, nullptr, &action);
  return action.sa_handler == SIG_IGN;
}

}  // namespace

void tidy_up_on_signals() {
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGABRT, SIGPIPE, SIGALRM, SIGTERM, SIGUSR1,
                           SIGUSR2, SIGXCPU, SIGXFSZ}) {
    if (!signal_is_ignored(signal)) handle_signal(signal, end_by_signal);
  }
}

void catch_interrupts() {
  handle_signal(SIGINT, note_interrupt);
  handle_signal(SIGTERM, note_interrupt);
  if (!signal_is_ignored(SIGHUP)) handle_signal(SIGHUP, note_interrupt);
}

bool interrupted() { return interrupt_seen; }

}  // namespace moesim
