"""Mark a profiled program's phases, and read the results.

    with wavemeter.range("step"):   # in a program under `wavemeter run`
        ...
    run = wavemeter.open("out")     # afterwards, or in a notebook
    run.report["kernels"], run.sql("SELECT * FROM top_kernels")

The `wavemeter` command does all the work, so this module needs no other package.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import html
import importlib
import importlib.metadata
import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

# `open` and `range` are left out, since `import *` would hide Python's own.
__all__ = ["Error", "Run", "pause", "resume"]


class Error(RuntimeError):
    """The command failed. The message is its own, with the cause and the remedy."""


@functools.cache
def _recorder() -> ctypes.CDLL | None:
    """The library that `wavemeter run` has loaded into this process, if it has."""
    if "WAVEMETER_OUTPUT" not in os.environ:
        return None
    try:
        return ctypes.CDLL("libwavemeter.so", mode=os.RTLD_NOLOAD)
    except OSError:
        return None


@contextlib.contextmanager
def range(name: str) -> Iterator[None]:
    """Names a phase of this thread, in a `with` statement or as a decorator."""
    recorder = _recorder()
    if recorder is None:
        yield
        return
    # Not push and pop: coroutines and generators end their ranges in any order.
    start = recorder.roctxRangeStartA
    start.restype = ctypes.c_uint64
    started = start(name.encode(errors="backslashreplace"))
    try:
        yield
    finally:
        recorder.roctxRangeStop(ctypes.c_uint64(started))


def pause() -> None:
    """Stops recording this process until `resume`."""
    if recorder := _recorder():
        recorder.roctxProfilerPause(ctypes.c_uint64(0))


def resume() -> None:
    """Records this process again. `wavemeter run --selected-regions` waits for this."""
    if recorder := _recorder():
        recorder.roctxProfilerResume(ctypes.c_uint64(0))


def _command() -> str:
    """The one that was installed with this module; a notebook's PATH often lacks it."""
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        for file in importlib.metadata.files("wavemeter") or []:
            if file.name == "wavemeter" and os.path.isfile(str(file.locate())):
                return str(file.locate())
    found = shutil.which("wavemeter")
    if found is None:
        raise Error("the command `wavemeter` is not on the PATH; install the wheel")
    return found


class Run:
    """One run. A notebook shows its page, and `print` its summary."""

    def __init__(self, path: str | os.PathLike[str], *options: str) -> None:
        self._path = os.path.abspath(path)
        self._options = options
        self._database: tempfile.TemporaryDirectory[str] | None = None
        self.report: dict[str, Any] = json.loads(self._export("json"))
        """What `wavemeter report --format json` prints."""
        # The directory may gain a newer run while this one is in use.
        if os.path.isdir(self.report["run"]["path"]):
            self._path = self.report["run"]["path"]

    def _export(self, format: str, output: str = "-") -> str:
        words = ["report", self._path, *self._options, "-f", format, "-o", output]
        done = subprocess.run([_command(), *words], capture_output=True, check=False)
        if done.returncode != 0:
            raise Error(done.stderr.decode(errors="replace").strip())
        return done.stdout.decode()

    def sql(
        self, query: str, parameters: Sequence[object] | Mapping[str, object] = ()
    ) -> Any:  # noqa: ANN401
        """Queries the run in rocpd's schema.

        Gives a DataFrame if pandas is installed, and else a list with a dict for each row.
        """
        if self._database is None:
            directory = tempfile.TemporaryDirectory(prefix="wavemeter-")
            self._export("rocpd", os.path.join(directory.name, "run.db"))
            self._database = directory
        path = os.path.join(self._database.name, "run.db")
        with contextlib.closing(sqlite3.connect(path)) as connection:
            cursor = connection.execute(query, parameters)
            columns = [column[0] for column in cursor.description or []]
            rows = cursor.fetchall()
        try:
            pandas = importlib.import_module("pandas")
        except ImportError:
            return [dict(zip(columns, row)) for row in rows]
        return pandas.DataFrame(rows, columns=columns)

    def __repr__(self) -> str:
        return f"<wavemeter.Run {self._path}>"

    def __str__(self) -> str:
        return self._export("table")

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and the notebook's apart.
        page = html.escape(self._export("html"))
        frame = 'sandbox="allow-scripts" style="width: 100%; height: 720px; border: 0"'
        return f'<div><iframe title="wavemeter" {frame} srcdoc="{page}"></iframe></div>'


def open(path: str | os.PathLike[str] = "wavemeter-out", *options: str) -> Run:
    """Reads a recording, or rocprofv3's files. `options` are those of `wavemeter report`."""
    return Run(path, *options)
