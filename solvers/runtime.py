"""Starts TensorFlow as every rank needs it."""

import contextlib
import ctypes
import gc
import os
import platform
import sys
import tempfile
from collections.abc import Iterator

import numpy as np

from handspring.solvers.deferring import deferring_imports


def start_tensorflow(device: str = "cpu", convolutions: bool = False) -> list[str]:
    """Import TensorFlow quietly, with one maths thread. Returns the GPUs in use.

    One thread suits one rank per core, and makes updates bit-identical from run to run.
    """
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    if convolutions:  # a third faster, but TensorFlow turns it on by itself only on some CPUs
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ["KERAS_BACKEND"] = "tensorflow"
    _keep_freed_memory()
    warm_up_products()
    with lasting_imports(), deferring_imports(), _stderr_held_back():
        import tensorflow as tf
        import tensorflow_probability.python.distributions  # noqa: F401

        # These refuse once TensorFlow has run, as it may have in a user's own program.
        with contextlib.suppress(RuntimeError):
            tf.config.threading.set_intra_op_parallelism_threads(1)
            tf.config.threading.set_inter_op_parallelism_threads(1)
            gpus = tf.config.list_physical_devices("GPU") if device == "gpu" else []
            tf.config.set_visible_devices(gpus, "GPU")
            for gpu in gpus:
                tf.config.experimental.set_memory_growth(gpu, True)
        tf.get_logger().setLevel("ERROR")
    return [gpu.name for gpu in tf.config.get_visible_devices("GPU")]


@contextlib.contextmanager
def lasting_imports() -> Iterator[None]:
    """Keep the garbage collector off what the block imports.

    Scanning TensorFlow's objects again and again takes a third of the time of tracing a graph.
    A refusal of bad input also comes sooner, as exit has less to scan.
    """
    modules, was_enabled = len(sys.modules), gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > modules:
            gc.freeze()
        if was_enabled:
            gc.enable()


def warm_up_products() -> None:
    """Make NumPy's small matrix products as fast as its large ones.

    OpenBLAS prefetches past the end of what it has packed. On a virtual machine, a page there that
    was never written makes each product three times slower, so one large product writes them all.
    """
    square = np.ones((768, 768), np.float32)
    square @ square


def _keep_freed_memory() -> None:
    """By default glibc returns large blocks to the system, so each step faults its buffers in anew.

    That makes an all-reduce of one gradient six times slower.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 128 * 2**20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 16 * 2**20)


@contextlib.contextmanager
def _stderr_held_back() -> Iterator[None]:
    """Show what native code writes to standard error only if the block fails."""
    with tempfile.TemporaryFile() as held:
        original = os.dup(2)
        os.dup2(held.fileno(), 2)
        try:
            yield
        except BaseException:
            held.seek(0)
            os.write(original, held.read())
            raise
        finally:
            os.dup2(original, 2)
            os.close(original)
