#pragma once

#include "bindings/common.h"

namespace feedline {

void bind_affine(nb::module_ module);

}  // namespace feedline
