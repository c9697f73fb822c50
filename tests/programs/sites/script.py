"""Launches through pyopencl. The tests find each line by its comment."""

import pyopencl as cl

context = cl.Context(cl.get_platforms()[0].get_devices())
queue = cl.CommandQueue(context)
program = cl.Program(context, "kernel void first() {} kernel void second() {}").build()
first, second = program.first, program.second


def solve() -> None:
    for _ in range(3):
        first(queue, (1,), None)  # launches first
        second(queue, (1,), None)  # launches second
    queue.finish()


solve()
