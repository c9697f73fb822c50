# The ROCclr adapter, built into a model of ROCclr. None of AMD's code is compiled.
set(adapter ${PROJECT_SOURCE_DIR}/cpp/rocclr)
set(headers cl_common.hpp cl_profile_amd.h platform/activity.hpp platform/command.hpp
    platform/commandqueue.hpp device/rocm/roccounters.hpp device/rocm/rocdevice.hpp
    device/rocm/rocvirtual.hpp)

# Defines the objects NAME-adapter and the program NAME, and a test for each of CASES.
function(add_model name date)
    cmake_parse_arguments(PARSE_ARGV 2 arg "UNEDITED" "" "HEADERS;CASES")
    set(include ${CMAKE_CURRENT_BINARY_DIR}/${name}-include)
    foreach(header ${headers} ${arg_HEADERS})
        file(CONFIGURE OUTPUT ${include}/${header} CONTENT "#include <model.hpp>\n")
    endforeach()
    file(CONFIGURE OUTPUT ${include}/device/rocm/wavemeter_rocclr.hpp
        CONTENT "#include <wavemeter_rocclr.hpp>\n")

    add_library(${name}-adapter OBJECT
        ${adapter}/activity.cpp ${adapter}/roccounters.cpp ${adapter}/cl_profile_amd.cpp)
    target_include_directories(${name}-adapter PUBLIC . ${include} ${adapter})
    target_compile_definitions(${name}-adapter PUBLIC CLR_DATE=${date} CL_TARGET_OPENCL_VERSION=220
        $<$<NOT:$<BOOL:${arg_UNEDITED}>>:WAVEMETER_ROCCLR_EDITED>)
    target_link_libraries(${name}-adapter PUBLIC toy-runtime)
    add_executable(${name} model.cpp cases.cpp)
    target_link_libraries(${name} PRIVATE ${name}-adapter)
    set_target_properties(${name} ${name}-adapter PROPERTIES UNITY_BUILD ON)

    foreach(case ${arg_CASES})
        add_check(${name}.${case} each_stack -- $<TARGET_FILE:${name}> ${case})
    endforeach()
endfunction()

set(records hip-records graphs)
set(cases windows orphans refusals opencl-records ${records})
set(rocrctx HEADERS device/rocm/rocrctx.hpp)
add_model(rocclr-2024 202410 CASES ${cases})
add_model(rocclr-unedited 202410 UNEDITED CASES unedited)
add_model(rocclr-2026-spring 202604 ${rocrctx} CASES ${records})
add_model(rocclr-2026-july 202607 ${rocrctx} CASES ${records} promises)
add_model(rocclr-2026 202608 ${rocrctx} CASES ${cases} promises later-additions)
configure_file(model-activity.inc rocclr-2026-include/platform/activity.inc COPYONLY)
add_check(rocclr-2026.links-nothing-of-rocr names_nothing_of_rocr
    $<TARGET_OBJECTS:rocclr-2026-adapter>)
