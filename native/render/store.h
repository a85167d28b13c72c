#pragma once

#include "render/plan.h"
#include "render/row.h"

namespace feedline {

// Writes a finished row as row `y` of the output, in its final type and layout.
void store_row(Planes row, const Format& format, const Output& output, int y);

}  // namespace feedline
