//! PerfCounter and PerfCounterProfile over aqlprofile and perf_event.
