// Takes hold of CUPTI and lets go of it. Call these with the GIL released.
#pragma once

#include "cupti/callbacks.h"

namespace proton::cupti {

// Throws Error, and then leaves nothing behind.
void start(const callbacks::Roles& roles);
void stop();

void reset_after_fork();

}  // namespace proton::cupti
