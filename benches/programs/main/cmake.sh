# shellcheck shell=sh
# Configure, build and test, with all of CMake's bookkeeping.
runs sh -c 'cmake -B build && cmake --build build && cd build && ctest && ./area'
has_file CMakeLists.txt << 'END'
cmake_minimum_required(VERSION 3.20)
project(area C)
add_executable(area area.c)
target_compile_definitions(area PRIVATE RADIUS=1)
enable_testing()
add_test(NAME runs COMMAND area)
END
has_file area.c << 'END'
#include <stdio.h>
int main(void) { printf("area %f\n", 3.14159 * RADIUS * RADIUS); }
END
change_file CMakeLists.txt 's/RADIUS=1/RADIUS=2/'
figure() { awk '$1 == "area" { print $2 }' stdout; }
