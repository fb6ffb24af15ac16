"""Which kind of device the loops run on."""

import contextlib
import functools
import importlib.util
import os
import threading
import warnings
from pathlib import Path

import jax

_NVIDIA_CONTROL_DEVICE = Path("/dev/nvidiactl")
_CLIENT_LOCK = threading.Lock()


def is_accelerator() -> bool:
    """Whether the loops take their GPU and TPU form. The tests patch this to run it on a CPU."""
    return jax.default_backend() != "cpu"


@functools.cache
def _make_synchronous_cpu() -> jax.Device | None:
    with contextlib.suppress(ImportError, TypeError):  # jaxlib may change this function
        from jaxlib.xla_client import make_cpu_client

        client = make_cpu_client(asynchronous=False, num_devices=1)
        return client.local_devices()[0]  # type: ignore[attr-defined]
    return None


def get_inference_device() -> jax.Device:
    """The first device or, in place of a CPU, one that runs each program on the calling thread.

    JAX's own CPU device hands a program to another thread, which doubles the time of a single text.
    Its setting for that is global, so this one belongs to a client of our own.
    """
    device = jax.local_devices()[0]
    with _CLIENT_LOCK:
        return (device.platform == "cpu" and _make_synchronous_cpu()) or device


def describe_device() -> str:
    """The default device, as in "NVIDIA H200 (gpu)"."""
    device = jax.local_devices()[0]
    return "CPU" if device.platform == "cpu" else f"{device.device_kind} ({device.platform})"


def warn_if_gpu_is_unused() -> None:
    """Warns if the machine has an NVIDIA GPU, nothing hides it, and JAX runs on the CPU."""
    is_hidden = jax.config.jax_platforms or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if jax.default_backend() == "cpu" and _NVIDIA_CONTROL_DEVICE.exists() and not is_hidden:
        has_plugin = importlib.util.find_spec("jax_plugins") is not None
        remedy = "Check the driver with nvidia-smi" if has_plugin else "Install the cuda extra"
        warnings.warn(
            f"This machine has an NVIDIA GPU, but JAX cannot use it and runs on the CPU. {remedy}, "
            "or set JAX_PLATFORMS=cpu to choose the CPU.",
            stacklevel=2,
        )
