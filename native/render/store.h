#pragma once

#include "render/plan.h"
#include "render/row.h"

namespace feedline {

// Writes a finished row as row `y` of the output, in its final type and layout.
void store_row(Planes row, const Format& format, const Output& output, int y);
// The same for a row that need not pass through floats. False, with nothing written, for a format that must.
bool store_row(const PixelRun& run, const Format& format, const Output& output, int y);
// After an output's last row, so that other threads see all of it.
void finish_storing();

}  // namespace feedline
