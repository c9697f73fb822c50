"""Sums an array with pyopencl's reduction, which launches kernels in stages."""

import numpy as np
import pyopencl as cl
import pyopencl.array

queue = cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()[:1]))
numbers = pyopencl.array.to_device(queue, np.arange(100_000, dtype=np.int32) % 7)
print("sum", pyopencl.array.sum(numbers).get())
