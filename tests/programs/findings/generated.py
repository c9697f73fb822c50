"""A library spends longer on the source of a repeated build than the runtime does on building it."""

import numpy as np
import pyopencl as cl

context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
queue = cl.CommandQueue(context)
out = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4)
table = np.sin(np.arange(1 << 22))
SOURCE = "kernel void put(global float *out) {{ *out = {}; }}"
for _ in range(6):
    program = cl.Program(context, SOURCE.format(np.argsort(table)[0])).build()
    cl.Kernel(program, "put")(queue, (1,), None, out).wait()
