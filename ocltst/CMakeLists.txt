# ocltst needs nothing of wavemeter but cl_amd.h, so this folder also builds by itself.
cmake_minimum_required(VERSION 3.21)
project(ocltst LANGUAGES CXX)
find_package(Threads REQUIRED)
# In the checkout, or in an installed tree.
find_path(WAVEMETER_INCLUDE_DIR wavemeter/cl_amd.h REQUIRED
    HINTS ${CMAKE_CURRENT_SOURCE_DIR}/../include ${CMAKE_CURRENT_SOURCE_DIR}/../../../include)

add_library(ocltst_checks STATIC check.cpp)
target_include_directories(ocltst_checks PUBLIC . ${WAVEMETER_INCLUDE_DIR})
target_compile_features(ocltst_checks PUBLIC cxx_std_17)
target_compile_options(ocltst_checks PUBLIC -Wall -Wextra -Werror)
target_link_libraries(ocltst_checks PUBLIC Threads::Threads)

add_library(ocltst_opencl STATIC opencl.cpp)
target_link_libraries(ocltst_opencl PUBLIC ocltst_checks OpenCL)

add_executable(ocltst main.cpp clocks.cpp objects.cpp perf_counters.cpp queues.cpp windows.cpp)
target_link_libraries(ocltst PRIVATE ocltst_opencl)
# One translation unit parses the standard headers once.
set_target_properties(ocltst PROPERTIES UNITY_BUILD ON)

add_executable(cycle_bench cycle_bench.cpp)
target_link_libraries(cycle_bench PRIVATE ocltst_opencl)
