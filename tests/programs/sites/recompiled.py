"""Runs an edited cell again and again, as a notebook does."""

import pyopencl as cl

context = cl.Context(cl.get_platforms()[0].get_devices())
queue = cl.CommandQueue(context)
first = cl.Program(context, "kernel void first() {}").build().first
for line in range(101, 108):
    exec(compile("\n" * (line - 1) + "first(queue, (1,), None)", "cell.py", "exec"))  # noqa: S102
queue.finish()
