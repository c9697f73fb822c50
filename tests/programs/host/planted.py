"""Like planted.cpp, on a thread that is not the main one. It needs no package."""

import ctypes
import os
import sys
import threading
import time
from ctypes import byref, c_char_p, c_size_t, c_void_p

STEP = int(sys.argv[1]) / 1000
cl = ctypes.CDLL("libOpenCL.so.1")
requests, answers, lock = os.pipe(), os.pipe(), threading.Lock()


def make(name: str, *arguments: object) -> c_void_p:
    function = getattr(cl, name)
    function.restype = c_void_p
    return c_void_p(function(*arguments, None))


def compute() -> None:
    # Samples come by CPU time, of which a busy machine would leave too little.
    end, cpu_end = time.monotonic() + 2 * STEP, time.thread_time() + STEP / 2
    while time.monotonic() < end or time.thread_time() < cpu_end:
        sum(range(1000))


def doze() -> None:
    time.sleep(STEP)  # the sleep


def receive() -> None:
    os.write(requests[1], b"r")
    os.read(answers[0], 1)


def take_lock() -> None:
    with lock:
        pass


def serve() -> None:
    while request := os.read(requests[0], 1):
        with lock:
            time.sleep(STEP * (request == b"r"))
            os.write(answers[1], request)
            time.sleep(STEP * (request == b"l"))


def work() -> None:
    platform, device, one = c_void_p(), c_void_p(), byref(c_size_t(1))
    cl.clGetPlatformIDs(1, byref(platform), None)
    cl.clGetDeviceIDs(platform, ctypes.c_ulong(0xFFFFFFFF), 1, byref(device), None)
    context = make("clCreateContext", None, 1, byref(device), None, None)
    queue = make("clCreateCommandQueue", context, device, ctypes.c_ulong(0))
    source = byref(c_char_p(b"kernel void tick() {}"))
    program = make("clCreateProgramWithSource", context, 1, source, None)
    cl.clBuildProgram(program, 1, byref(device), b"", None, None)
    launch = (
        queue,
        make("clCreateKernel", program, b"tick"),
        1,
        None,
        one,
        one,
        0,
        None,
        None,
    )
    for way in (None, compute, doze, receive, take_lock):
        if way is take_lock:
            os.write(requests[1], b"l")
            os.read(answers[0], 1)
        if way:
            start = time.monotonic_ns()
            way()
            print(time.monotonic_ns() - start)
        assert cl.clEnqueueNDRangeKernel(*launch) == 0  # launches tick
        cl.clFinish(queue)
    os.close(requests[1])


threading.Thread(target=work).start()
serve()
