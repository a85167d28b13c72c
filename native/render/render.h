#pragma once

#include "render/plan.h"

namespace feedline {

// Writes every output of a plan. Throws a Fault, whose item is the source, for a picture that cannot be
// decoded.
void render(const Plan& plan);

}  // namespace feedline
