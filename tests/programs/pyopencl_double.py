"""Doubles a buffer five times through pyopencl, whose wheel brings an ICD loader of its own."""

import numpy as np
import pyopencl as cl


def main() -> None:
    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
    queue = cl.CommandQueue(context)
    source = "kernel void twice(global int *a) { a[get_global_id(0)] *= 2; }"
    twice = cl.Program(context, source).build().twice
    values = np.arange(256, dtype=np.int32)
    buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, values.nbytes)
    cl.enqueue_copy(queue, buffer, values)
    for _ in range(5):
        twice(queue, values.shape, None, buffer)
    cl.enqueue_copy(queue, values, buffer)
    print(f"sum {values.sum()}, properties {queue.properties}")


if __name__ == "__main__":
    main()
