#!/usr/bin/env python3
"""scripts.py NAME [fixed]: the same as common.h describes, with Python's libraries."""

import os
import sys
import warnings

import numpy as np
import pyopencl as cl

FIXED = len(sys.argv) > 2
WANTED = os.environ.get("TWINS_PLATFORM", "")
DEVICE = next(it for it in cl.get_platforms() if WANTED in it.name).get_devices()[0]
IS_GPU = bool(DEVICE.type & cl.device_type.GPU)


def new_queue() -> cl.CommandQueue:
    return cl.CommandQueue(cl.Context([DEVICE]))


def assert_is_wanted(name: str) -> None:
    """Some libraries open a loader of their own, and take what it finds."""
    if name.strip() != DEVICE.name.strip():
        sys.exit(f"the library took {name!r}, not {DEVICE.name!r}; set OCL_ICD_VENDORS")


def pyopencl_temporaries() -> None:
    """Each operation of an array expression allocates its result. The fix is a pool."""
    import pyopencl.array
    import pyopencl.tools

    queue = new_queue()
    pool = pyopencl.tools.MemoryPool(pyopencl.tools.ImmediateAllocator(queue))
    x = pyopencl.array.zeros(
        queue, 1 << 24, np.float32, allocator=pool if FIXED else None
    )
    for _ in range(1200):
        x = x * x + 1
    queue.finish()


def pyopencl_attribute() -> None:
    """Each use of `program.shift` makes a kernel. The fix keeps one."""
    queue = new_queue()
    source = "kernel void shift(global int *v) { v[get_global_id(0)] += 1; }"
    program = cl.Program(queue.context, source).build()
    data = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 4 * 4096)
    kept = program.shift
    for _ in range(6000):
        kernel = kept if FIXED else program.shift
        kernel(queue, (4096,), (256,), data)
    queue.finish()


def loopy_untagged() -> None:
    """A loop without a tag runs on one work-item."""
    import loopy
    import pyopencl.array

    queue = new_queue()
    kernel = loopy.make_kernel("{[i]: 0 <= i < n}", "out[i] = sin(x[i]) * exp(x[i])")
    if FIXED:
        kernel = loopy.split_iname(kernel, "i", 128, outer_tag="g.0", inner_tag="l.0")
    x = pyopencl.array.zeros(queue, 1 << 20, np.float32) + 0.5
    out, launch = x.copy(), kernel.executor(queue.context)
    for _ in range(8 if IS_GPU else 30):
        launch(queue, x=x, out=out)
    queue.finish()


def reikna_round_trips() -> None:
    """The data goes to the device and back for each step."""
    import reikna.algorithms
    import reikna.cluda
    import reikna.transformations

    thread = reikna.cluda.ocl_api().Thread(new_queue())
    signal = np.ones(1 << 23, np.float32)
    scaling = reikna.transformations.mul_param(signal, np.float32)
    scale = reikna.algorithms.PureParallel.from_trf(scaling, scaling.output)
    scale = scale.compile(thread)
    data = thread.to_device(signal)
    for step in range(80):
        scale(data, data, 1.0)
        if not FIXED:
            data.get(ary=signal)
            signal[0] = step
            data.set(signal)
    data.get(ary=signal)


def opencv_results() -> None:
    """Each function allocates its result. The fix is OpenCV's pool, which is off on most devices."""
    os.environ["OPENCV_OPENCL_DEVICE"] = ":GPU:" if IS_GPU else ":CPU:"
    os.environ["OPENCV_OPENCL_BUFFERPOOL_LIMIT"] = "1000000000" if FIXED else "0"
    import cv2

    assert_is_wanted(cv2.ocl.Device.getDefault().name())
    image = cv2.UMat(np.ones((4096, 4096), np.float32))
    for _ in range(2500 if IS_GPU else 20):
        image = cv2.sqrt(image)
        cv2.ocl.finish()
    image.get()


def silx_object_for_each_frame() -> None:
    """A filter's constructor builds its program. The fix keeps one filter."""
    from silx.opencl.medfilt import MedianFilter2D

    context, frame = cl.Context([DEVICE]), np.ones((32, 32), np.float32)
    kept = MedianFilter2D(frame.shape, ctx=context)
    for _ in range(40 if IS_GPU else 25):
        median = kept if FIXED else MedianFilter2D(frame.shape, ctx=context)
        median.medfilt2d(frame)


def tinygrad_eager() -> None:
    """Python works out the same kernels at each step. The fix is TinyJit."""
    os.environ["DEV"] = "CL"
    from tinygrad import Device, Tensor, TinyJit

    assert_is_wanted(Device["CL"].device_name)

    def step(x: Tensor) -> Tensor:
        for _ in range(4):
            x = (x @ weights).relu().softmax()
        return x.realize()

    weights = Tensor(np.ones((32, 32), np.float32)).realize()
    run = TinyJit(step) if FIXED else step
    for _ in range(60):
        run(weights).numpy()


def clesperanto_numpy_between_steps() -> None:
    """Each step takes and gives a NumPy array. The fix leaves the image on the device."""
    import pyclesperanto as cle

    cle.select_device(DEVICE.name)
    image = cle.push(np.ones((4096, 4096), np.float32))
    result = cle.create_like(image)
    for _ in range(30 if IS_GPU else 60):
        cle.add_image_and_scalar(image, result, 1.0)
        if FIXED:
            image, result = result, image
        else:
            image.set(result.get())
    image.get()


CASES = {
    "allocation-churn/pyopencl/gpu": pyopencl_temporaries,
    "object-churn/pyopencl": pyopencl_attribute,
    "small-grid/loopy": loopy_untagged,
    "transfer-bound/reikna": reikna_round_trips,
    "allocation-churn/opencv": opencv_results,
    "repeated-build/silx": silx_object_for_each_frame,
    "idle-gap/tinygrad": tinygrad_eager,
    "transfer-bound/clesperanto": clesperanto_numpy_between_steps,
}

if len(sys.argv) == 1:
    print(*(it for it in CASES if IS_GPU or not it.endswith("/gpu")), sep="\n")
else:
    warnings.simplefilter("ignore")
    CASES[sys.argv[1]]()
