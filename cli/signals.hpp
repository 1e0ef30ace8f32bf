// What a signal does to a command. None that can be caught leaves a partial file behind.
#pragma once

namespace moesim {

// From this call on, a signal that ends the program first removes its partial files.
void tidy_up_on_signals();

// From this call on, the first Ctrl-C, SIGTERM or SIGHUP only sets a flag. A further Ctrl-C or
// SIGTERM ends the program.
void catch_interrupts();
bool interrupted();

}  // namespace moesim
