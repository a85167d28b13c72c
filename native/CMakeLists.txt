# The core knows no Python, so that fuzzers and sanitizers can link it alone.

option(FEEDLINE_WERROR "Treat warnings as errors" OFF)
option(FEEDLINE_LIBJPEG "Decode JPEG with libjpeg-turbo when its headers are found" ON)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(FILTER core_sources EXCLUDE REGEX "^bindings/")
add_library(feedline_core STATIC ${core_sources})
target_include_directories(feedline_core PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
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
  target_compile_definitions(feedline_core PUBLIC FEEDLINE_LIBJPEG)
  target_link_libraries(feedline_core PUBLIC JPEG::JPEG ${CMAKE_DL_LIBS})
else()
  message(WARNING "Building without libjpeg-turbo: Pillow will decode JPEG, more slowly")
endif()
