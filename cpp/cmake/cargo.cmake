# Runs cargo from the build. Defines WAVEMETER_ARTIFACT_DIR and WAVEMETER_CXXBRIDGE_DIR.

set(WAVEMETER_ARTIFACTS "" CACHE PATH
    "A directory such as target/release to take cargo's artifacts from; if empty, cargo is run")

if(WAVEMETER_ARTIFACTS)
    set(WAVEMETER_ARTIFACT_DIR ${WAVEMETER_ARTIFACTS})
    get_filename_component(cargo_target_dir ${WAVEMETER_ARTIFACTS} DIRECTORY)
else()
    find_program(WAVEMETER_CARGO cargo HINTS $ENV{CARGO_HOME}/bin $ENV{HOME}/.cargo/bin REQUIRED)
    # The same folder as a plain `cargo build`, so that nothing is built twice.
    set(cargo_target_dir ${PROJECT_SOURCE_DIR}/target)
    if(DEFINED ENV{CARGO_TARGET_DIR})
        get_filename_component(cargo_target_dir $ENV{CARGO_TARGET_DIR} ABSOLUTE)
    endif()
    if(CMAKE_BUILD_TYPE STREQUAL Debug)
        set(cargo_profile dev)
        set(WAVEMETER_ARTIFACT_DIR ${cargo_target_dir}/debug)
    else()
        set(cargo_profile release)
        set(WAVEMETER_ARTIFACT_DIR ${cargo_target_dir}/release)
    endif()
endif()
set(WAVEMETER_CXXBRIDGE_DIR ${cargo_target_dir}/cxxbridge)

# A target that brings packages up to date. It always runs, since only cargo knows what is stale.
function(wavemeter_cargo name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "PACKAGES;BYPRODUCTS")
    if(WAVEMETER_ARTIFACTS)
        add_custom_target(${name})
        return()
    endif()
    list(TRANSFORM arg_PACKAGES PREPEND --package=)
    add_custom_target(${name}
        COMMAND ${CMAKE_COMMAND} -E env CARGO_TARGET_DIR=${cargo_target_dir}
            ${WAVEMETER_CARGO} build --locked --profile ${cargo_profile} ${arg_PACKAGES}
        BYPRODUCTS ${arg_BYPRODUCTS}
        WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
        USES_TERMINAL VERBATIM)
endfunction()
