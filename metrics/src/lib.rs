//! Named counters, formulas, the pass planner and input files.
