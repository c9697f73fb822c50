# Builds and installs the engine for C++ runtimes that embed it; see docs/embedding.md.
cmake_minimum_required(VERSION 3.21)

file(STRINGS Cargo.toml version REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version}")
project(wavemeter VERSION ${version} LANGUAGES C CXX)

option(BUILD_TESTING "Define the tests, which ctest builds and runs" ON)
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
include(GNUInstallDirs)
include(cpp/cmake/cargo.cmake)

set(WAVEMETER_WARNINGS -Wall -Wextra -Wpedantic -Werror)
# What Rust's standard library and cxx need, beyond the C++ library.
set(WAVEMETER_SYSTEM_LIBRARIES pthread dl m)
set(WAVEMETER_BRIDGE ${WAVEMETER_ARTIFACT_DIR}/libwavemeter_runtime_bridge.a)
set(WAVEMETER_SOURCES
    ${PROJECT_SOURCE_DIR}/cpp/src/activity.cpp ${PROJECT_SOURCE_DIR}/cpp/src/perfcounter.cpp)

wavemeter_cargo(wavemeter-bridge PACKAGES wavemeter-runtime-bridge BYPRODUCTS ${WAVEMETER_BRIDGE})

# The C++ API over the bridge. The tests build it several times, with other flags.
function(wavemeter_add_runtime name)
    add_library(${name} STATIC ${ARGN} ${WAVEMETER_SOURCES})
    add_dependencies(${name} wavemeter-bridge)
    set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON
        CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
    target_compile_features(${name} PUBLIC cxx_std_17)
    target_compile_options(${name} PRIVATE ${WAVEMETER_WARNINGS})
    target_include_directories(${name}
        PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cpp/include;${PROJECT_SOURCE_DIR}/include>"
        PRIVATE ${PROJECT_SOURCE_DIR}/cpp/src)
    target_include_directories(${name} SYSTEM PRIVATE ${WAVEMETER_CXXBRIDGE_DIR})
    get_filename_component(bridge ${WAVEMETER_BRIDGE} NAME)
    target_link_libraries(${name} PUBLIC
        $<BUILD_INTERFACE:${WAVEMETER_BRIDGE}>
        $<INSTALL_INTERFACE:$<INSTALL_PREFIX>/${CMAKE_INSTALL_LIBDIR}/${bridge}>
        ${WAVEMETER_SYSTEM_LIBRARIES})
    # Otherwise two runtimes in one process, each with an engine, would call into each other's.
    target_link_options(${name} INTERFACE LINKER:--exclude-libs=${bridge})
endfunction()

wavemeter_add_runtime(wavemeter_runtime)
set_target_properties(wavemeter_runtime PROPERTIES EXPORT_NAME runtime)
add_library(wavemeter::runtime ALIAS wavemeter_runtime)

include(cpp/cmake/install.cmake)

if(BUILD_TESTING AND PROJECT_IS_TOP_LEVEL)
    enable_testing()
    add_subdirectory(ocltst EXCLUDE_FROM_ALL)
    add_subdirectory(cpp/tests)
endif()
