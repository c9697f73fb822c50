"""small_operations.py OPERATIONS [PLATFORM_SUBSTRING]: a pyopencl loop over a small array.

pyopencl asks for an event with each launch. This prints the times of an operation, as launch_storm does.
"""

import sys
import time

import numpy as np
import pyopencl as cl
import pyopencl.array

operations, wanted = int(sys.argv[1]), "".join(sys.argv[2:])
platform = next(it for it in cl.get_platforms() if wanted in it.name)
queue = cl.CommandQueue(cl.Context(platform.get_devices()[:1]))
total, step = (cl.array.to_device(queue, np.full(256, it, np.float32)) for it in (0, 1))
total += step
queue.finish()

wall, cpu = time.perf_counter_ns(), time.process_time_ns()
for _ in range(operations):
    total += step
queue.finish()
wall, cpu = time.perf_counter_ns() - wall, time.process_time_ns() - cpu
assert total.get()[0] == operations + 1
print(f"e2e_ns={wall / operations:.0f} cpu_ns={cpu / operations:.0f}")
