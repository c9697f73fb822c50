// The Rust side, as cxx declares it. No public header includes this, so users need no cxx.
#pragma once

#include <wavemeter-runtime-bridge/src/bridge.rs.h>

namespace wavemeter {

inline Result ToResult(const bridge::Outcome &outcome) {
    if (outcome.code == 0) return {};
    return {outcome.code, std::string(outcome.message)};
}

}  // namespace wavemeter
