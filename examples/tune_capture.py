"""Searches a capture's macros with Kernel Tuner: tune_capture.py DIR TILE=8,16,32 UNROLL=1,4.

The kernel must take only whole buffers and values, and come from one source. Kernel Tuner checks
each variant against the captured outputs, and `block_size_x` and its like set the group size.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
from kernel_tuner import tune_kernel  # type: ignore[import-not-found]

directory = Path(sys.argv[1])
capture = json.loads((directory / "capture.json").read_text())
arguments: list[Any] = []
answer: list[Any] = []
for argument in capture["arguments"]:
    if argument["kind"] == "bytes":
        raw = bytes(argument["bytes"])
        kind = {"float": "f", "double": "f", "int": "i", "long": "i"}.get(
            argument["type"], "u"
        )
        arguments.append(np.frombuffer(raw, f"{kind}{len(raw)}")[0])
        answer.append(None)
    else:
        memory = capture["memory"][argument["memory"]]
        arguments.append(np.load(directory / memory["before"]))
        answer.append(memory["after"] and np.load(directory / memory["after"]))

sizes = capture["group"] or [1] * len(capture["global"])
parameters = {
    f"block_size_{axis}": [size] for axis, size in zip("xyz", sizes, strict=False)
}
for name, values in (word.split("=") for word in sys.argv[2:]):
    parameters[name] = [int(value) for value in values.split(",")]

options = capture["program"]["units"][0]["options"]
tune_kernel(
    capture["kernel"],
    (directory / "kernel.cl").read_text(),
    tuple(capture["global"]),
    arguments,
    parameters,
    lang="OpenCL",
    answer=answer,
    compiler_options=[f"-I {directory}", options],
)
