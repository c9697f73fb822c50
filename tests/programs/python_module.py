"""Launches one kernel in a range, in a pause, in a decorator, before an exception, and after."""

import contextlib

import pyopencl as cl
import wavemeter

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
kernel = cl.Program(context, "kernel void idle() {}").build().idle


def launch(times: int) -> None:
    for _ in range(times):
        kernel(queue, (1,), None)
    queue.finish()


with wavemeter.range("first"):
    launch(1)
wavemeter.pause()
launch(2)
wavemeter.resume()
wavemeter.range("décoré")(launch)(4)
with contextlib.suppress(KeyError), wavemeter.range("failing"):
    launch(8)
    raise KeyError
launch(16)
print("done")
