//! The activity_prof record ABI and its fan-out to subscribers.
