cmake_minimum_required(VERSION 3.18...3.30)
project(feedline LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

add_subdirectory(native)

file(GLOB binding_sources CONFIGURE_DEPENDS native/bindings/*.cpp)
nanobind_add_module(_compiled NB_SUPPRESS_WARNINGS ${binding_sources})
target_link_libraries(_compiled PRIVATE feedline_core)
install(TARGETS _compiled LIBRARY DESTINATION feedline/_native)
