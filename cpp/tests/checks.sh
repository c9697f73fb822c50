#!/bin/bash
# The checks that take more than one command: checks.sh CHECK ARGUMENT...
# ctest sets ARTIFACTS (cargo's folder), SOURCE and BUILD.
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

read -ra stacks <<< "${WAVEMETER_TEST_STACK:-trixie forky rocm7}"
stack=${stacks[0]}

fail() { echo "FAILED: $*" >&2; exit 1; }
sim() { "$ARTIFACTS/wavemeter-sim" --stack "$stack" "$@"; }

each_stack() {
    for stack in "${stacks[@]}"; do sim "$@"; done
}

# Makes the first, second, ... call of each kind fail, from the first that is the engine's.
each_failure() {
    local call number
    export WAVEMETER_SIM_AQLPROFILE=stand-in # Only the stand-in can be made to fail.
    for call in hsa.{alloc,access}:2 hsa.signal:2 \
        aqlprofile.{validate_event,start,stop,read,get_info,iterate_data}:1; do
        for ((number = ${call#*:}; ; number++)); do
            echo "${call%:*}:$number"
            sim --fail "${call%:*}:$number" --summary summary -- "$1" recovery
            grep -qx 'injected 1' summary || break
            grep -qx 'live.hsa.alloc 0' summary || fail "a buffer leaked"
            grep -qx 'live.hsa.signal 0' summary || fail "a signal leaked"
        done
        ((number > ${call#*:})) || fail "the engine never made the call ${call%:*}"
    done
}

expect_in_report() {
    local report expected
    report=$("$ARTIFACTS/wavemeter" report out --format json | tr -d ' \n')
    for expected in "$@"; do
        grep -Eq "${expected}[,}]" <<< "$report" || fail "no $expected in $report"
    done
}

# Without --pmc the embedded engine counts; with it, only the attached one does.
one_owner() {
    sim -- "$ARTIFACTS/wavemeter" run -d out -- "$1" exact-values
    sim -- "$ARTIFACTS/wavemeter" run -d out --pmc SQ_WAVES -- "$1" tool-owns-counters
}

recorded_once() {
    OPENCL_LAYERS=$2 sim -- "$ARTIFACTS/wavemeter" run -d out --pmc SQ_WAVES -- "$1"
    expect_in_report '"enqueued":5' '"recorded":5' '"calls":5' '"SQ_WAVES":15'
}

# Given the adapter's object file, for a clr that loads ROCr itself.
names_nothing_of_rocr() {
    nm --undefined-only --demangle "$1" > needed
    grep -q 'Hsa::memory_pool_allocate' needed || fail "this is not the adapter"
    ! grep ' U hsa_' needed || fail "the adapter calls ROCr by name"
}

# Given a library that embeds the engine. Every C++ library exports its instances of std's templates.
exports_only_entry_points() {
    nm --dynamic --defined-only --format=just-symbols "$1" > exported
    grep -qx wavemeter_embedded exported || fail "the engine is not in $1"
    ! grep -Ev '^(wavemeter_embedded|hipRegisterTracerCallback|cl[A-Z].*|main|_Z(T[VIS])?N?K?(S[tasd]|9__gnu_cxx|nw|dl).*)$' exported ||
        fail "$1 exports the engine's inner symbols"
}

example=$SOURCE/examples/embedding
expect_example_output() {
    "$1" > output
    grep -x 'CopyDeviceToHost of 4096 bytes in call 7' output
    grep '^status -59: .*libhsa-runtime64' output
}

# Installs, moves the tree, and builds the example against it both ways.
installed_tree() {
    cmake --install "$BUILD" --prefix first > /dev/null
    mv first moved
    cmake -S "$example" -B consumer -DCMAKE_PREFIX_PATH="$work/moved" > /dev/null
    cmake --build consumer
    expect_example_output consumer/report_copy

    PKG_CONFIG_PATH=$(dirname "$(find "$work/moved" -name wavemeter.pc)")
    export PKG_CONFIG_PATH
    read -ra flags <<< "$(pkg-config --cflags --libs wavemeter)"
    c++ -std=c++17 "$example/report_copy.cpp" "${flags[@]}" -o by-pkg-config
    expect_example_output ./by-pkg-config
    c++ -std=c++17 -shared -fPIC -fvisibility=hidden "$example/report_copy.cpp" "${flags[@]}" -o runtime.so
    exports_only_entry_points runtime.so
    diff -r "$SOURCE/cpp/rocclr" "$(pkg-config --variable=rocclrdir wavemeter)"
}

# Builds the API and the example with the given compiler and flags. Xlib's macros are defined, as
# they are in a runtime that can share memory with OpenGL.
compiles_with() {
    cat "$SOURCE"/cpp/src/*.cpp "$example/report_copy.cpp" |
        "$@" -Wall -Wextra -Wpedantic -Werror -DStatus=int -DNone=0L -DSuccess=0 \
            -I "$SOURCE/cpp/include" -I "$SOURCE/cpp/src" -isystem "$ARTIFACTS/../cxxbridge" \
            -x c++ - -x none "$ARTIFACTS/libwavemeter_runtime_bridge.a" -pthread -o example
    expect_example_output ./example
}

"$@"
