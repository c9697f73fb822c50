//! The cxx bridge through which a C++ runtime embeds the engine.
