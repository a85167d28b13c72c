cmake_minimum_required(VERSION 3.18...3.30)
project(feedline LANGUAGES CXX)

option(FEEDLINE_WERROR "Treat warnings as errors" OFF)
option(FEEDLINE_LIBJPEG "Decode JPEG with libjpeg-turbo when its headers are found" ON)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

# The core knows no Python, so that fuzzers and sanitizers can link it alone.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS native/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "/native/bindings/")
add_library(feedline_core STATIC ${core_sources})
target_include_directories(feedline_core PUBLIC native)
set_target_properties(feedline_core PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
# No fused multiply-add: the portable and the vector kernels must round alike.
target_compile_options(feedline_core PUBLIC -Wall -Wextra -ffp-contract=off -fno-trapping-math $<$<BOOL:${FEEDLINE_WERROR}>:-Werror>)

if(FEEDLINE_LIBJPEG)
  find_package(JPEG)
endif()
if(JPEG_FOUND)
  # Only libjpeg-turbo can decode a region.
  include(CheckCXXSymbolExists)
  set(CMAKE_REQUIRED_INCLUDES ${JPEG_INCLUDE_DIRS})
  set(CMAKE_REQUIRED_LIBRARIES ${JPEG_LIBRARIES})
  check_cxx_symbol_exists(jpeg_crop_scanline "stdio.h;jpeglib.h" JPEG_IS_TURBO)
endif()
if(JPEG_FOUND AND JPEG_IS_TURBO AND FEEDLINE_LIBJPEG)
  target_compile_definitions(feedline_core PRIVATE FEEDLINE_LIBJPEG)
  target_link_libraries(feedline_core PRIVATE JPEG::JPEG)
else()
  message(WARNING "Building without libjpeg-turbo: Pillow will decode JPEG, more slowly")
endif()

file(GLOB binding_sources CONFIGURE_DEPENDS native/bindings/*.cpp)
nanobind_add_module(_compiled NB_SUPPRESS_WARNINGS ${binding_sources})
target_link_libraries(_compiled PRIVATE feedline_core)
install(TARGETS _compiled LIBRARY DESTINATION feedline/_native)
