"""Counts the waves of one pyopencl launch, from inside the program.

count_waves.py BLOCK EVENT, with the numbers that `wavemeter list SQ_WAVES` shows.
"""

import ctypes
import sys
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int32, c_size_t, c_uint32, c_uint64, c_void_p

import pyopencl as cl

# From wavemeter/cl_amd.h.
NONE, DATA, BLOCK_INDEX, EVENT_INDEX = 0, 2, 3, 5


def function(platform: cl.Platform, name: str, *types: type) -> Callable[..., int]:
    """The extension function `name`; `types` are those of its result and arguments."""
    # Through pyopencl's own module, since its wheels bring their own OpenCL loader.
    loader = ctypes.CDLL(sys.modules["pyopencl._cl"].__file__)
    look_up = loader.clGetExtensionFunctionAddressForPlatform
    look_up.restype, look_up.argtypes = c_void_p, [c_void_p, c_char_p]
    address = look_up(platform.int_ptr, name.encode())
    if not address:
        sys.exit(f"no {name} here; start this program with `wavemeter run --`")
    return ctypes.CFUNCTYPE(*types)(address)


def check(status: int) -> None:
    if status != 0:
        sys.exit(f"count_waves: OpenCL status {status}")


def main(block: int, event: int) -> None:
    platform = cl.get_platforms()[0]
    device = platform.get_devices()[0]
    context = cl.Context([device])
    queue = cl.CommandQueue(context)
    kernel = cl.Program(context, "kernel void idle() {}").build().idle
    items, group = 4096, 64

    p = c_void_p
    enqueue = (c_int32, p, c_uint32, p, c_uint32, p, p)
    query = (c_int32, p, c_uint32, c_size_t, p, p)
    create = function(platform, "clCreatePerfCounterAMD", p, p, p, p)
    begin = function(platform, "clEnqueueBeginPerfCounterAMD", *enqueue)
    end = function(platform, "clEnqueueEndPerfCounterAMD", *enqueue)
    info = function(platform, "clGetPerfCounterInfoAMD", *query)
    release = function(platform, "clReleasePerfCounterAMD", c_int32, p)

    properties = (c_uint64 * 5)(BLOCK_INDEX, block, EVENT_INDEX, event, NONE)
    status, waves = c_int32(), c_uint64()
    counter = c_void_p(create(device.int_ptr, properties, byref(status)))
    check(status.value)

    check(begin(queue.int_ptr, 1, byref(counter), 0, None, None))
    kernel(queue, (items,), (group,))
    check(end(queue.int_ptr, 1, byref(counter), 0, None, None))
    queue.finish()

    check(info(counter, DATA, ctypes.sizeof(waves), byref(waves), None))
    print(f"{items} work-items ran as {waves.value} waves")
    check(release(counter))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("usage: count_waves.py BLOCK EVENT")
    main(int(sys.argv[1], 0), int(sys.argv[2], 0))
