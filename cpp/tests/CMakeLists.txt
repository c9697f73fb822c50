# ctest builds these programs itself, so that a plain build neither needs nor fetches the simulator.
find_package(Threads REQUIRED)
set_directory_properties(PROPERTIES EXCLUDE_FROM_ALL ON)

wavemeter_cargo(wavemeter-tools PACKAGES wavemeter wavemeter-toy wavemeter-sim)

# ROCr's headers and library come from the simulator's Debian packages.
set(rocm ${CMAKE_CURRENT_BINARY_DIR}/rocm)
add_custom_target(wavemeter-rocm
    COMMAND sh -c [[stacks=${WAVEMETER_TEST_STACK:-trixie} && root=$("$0" --stack "${stacks%% *}" --print-sysroot) && ln -sfn "$root/usr" "$1"]]
        ${WAVEMETER_ARTIFACT_DIR}/wavemeter-sim ${rocm}
    VERBATIM)
add_dependencies(wavemeter-rocm wavemeter-tools)

# That ROCr wants a newer C library than this machine may have; the simulator supplies it.
add_library(rocr INTERFACE)
add_dependencies(rocr wavemeter-rocm)
target_include_directories(rocr SYSTEM INTERFACE ${rocm}/include)
target_link_libraries(rocr INTERFACE
    -L${rocm}/lib/x86_64-linux-gnu hsa-runtime64 -Wl,--allow-shlib-undefined)

# A small runtime that drives the engine, with the main function that runs a case by its name.
add_library(toy-runtime STATIC runtime.cpp)
target_link_libraries(toy-runtime PUBLIC wavemeter::runtime ocltst_checks rocr)

function(add_toy name runtime)
    add_executable(${name} activity.cpp counters.cpp records.c runtime.cpp ${ARGN})
    set_target_properties(${name} PROPERTIES UNITY_BUILD ON ENABLE_EXPORTS ON)
    target_link_libraries(${name} PRIVATE ${runtime} ocltst_checks ${CMAKE_DL_LIBS} rocr)
endfunction()

add_toy(toy wavemeter::runtime steady_state.cpp)

wavemeter_add_runtime(wavemeter_runtime_asan)
target_compile_options(wavemeter_runtime_asan PUBLIC -fsanitize=address -fno-omit-frame-pointer)
target_link_options(wavemeter_runtime_asan PUBLIC -fsanitize=address)
add_toy(toy-asan wavemeter_runtime_asan)

# An attached libwavemeter.so knows AMD's OpenCL runtime by this start of its name.
add_library(amdocl-embedding MODULE embedding_layer.cpp)
target_compile_options(amdocl-embedding PRIVATE ${WAVEMETER_WARNINGS})
target_link_libraries(amdocl-embedding PRIVATE wavemeter::runtime)
set_target_properties(amdocl-embedding PROPERTIES VISIBILITY_INLINES_HIDDEN ON)
target_link_options(amdocl-embedding PRIVATE
    LINKER:--undefined=wavemeter_embedded LINKER:-Bsymbolic)
add_executable(embedding-client embedding_client.cpp records.c)
target_link_libraries(embedding-client PRIVATE ocltst_opencl ${CMAKE_DL_LIBS})

add_executable(is-enabled ../bench/is_enabled.cpp)
target_compile_options(is-enabled PRIVATE ${WAVEMETER_WARNINGS})
target_link_libraries(is-enabled PRIVATE wavemeter::runtime)

# The benchmarks are only built, so that they keep compiling.
add_test(NAME build-tests COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR} --target
    wavemeter_runtime toy toy-asan amdocl-embedding embedding-client cycle_bench is-enabled
    rocclr-2024 rocclr-unedited rocclr-2026-spring rocclr-2026-july rocclr-2026)
set_tests_properties(build-tests PROPERTIES FIXTURES_SETUP built)

function(add_check name)
    add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/cpp/tests/checks.sh ${ARGN})
    set(environment
        ARTIFACTS=${WAVEMETER_ARTIFACT_DIR} SOURCE=${PROJECT_SOURCE_DIR} BUILD=${PROJECT_BINARY_DIR}
        ASAN_OPTIONS=detect_leaks=1
        LSAN_OPTIONS=suppressions=${PROJECT_SOURCE_DIR}/cpp/tests/leaks.txt)
    set_tests_properties(${name} PROPERTIES
        FIXTURES_REQUIRED built TIMEOUT 300 ENVIRONMENT "${environment}")
endfunction()

foreach(toy toy toy-asan)
    set(program $<TARGET_FILE:${toy}>)
    foreach(case exact-values refusals lifetimes shared-ring counting-threads
            kernel-records copy-records batches tracer-slot reporting-threads)
        add_check(${toy}.${case} each_stack -- ${program} ${case})
    endforeach()
    add_check(${toy}.no-aqlprofile sim --aqlprofile none -- ${program} no-aqlprofile)
    add_check(${toy}.each-failure each_failure ${program})
endforeach()

set(toy $<TARGET_FILE:toy>)
foreach(gpu gfx906 gfx942 gfx1030 gfx1100)
    add_check(toy.exact-values.${gpu} sim --gpu ${gpu} -- ${toy} exact-values)
endforeach()
add_check(toy.steady-state each_stack -- ${toy} steady-state)
add_check(toy-asan.detects-leaks sim -- $<TARGET_FILE:toy-asan> deliberate-leak)
set_tests_properties(toy-asan.detects-leaks PROPERTIES
    PASS_REGULAR_EXPRESSION "LeakSanitizer: detected memory leaks")

add_check(attached.one-owner one_owner ${toy})
add_check(attached.recorded-once recorded_once
    $<TARGET_FILE:embedding-client> $<TARGET_FILE:amdocl-embedding>)

add_check(exports exports_only_entry_points $<TARGET_FILE:amdocl-embedding>)

add_subdirectory(rocclr)

add_check(installed-tree installed_tree)
foreach(compiler g++ clang++)
    add_check(${compiler}.exceptions compiles_with ${compiler} -std=c++20)
    add_check(${compiler}.no-exceptions compiles_with ${compiler} -std=c++17 -fno-exceptions -fno-rtti)
endforeach()
