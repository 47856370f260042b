"""Join the job's cluster, and size work for it."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import ray
from ray.exceptions import RayError, RayTaskError

from suremark.errors import SuremarkError

GPU_SHARE = 0.25
GPU_SHARE_VARIABLE = "SUREMARK_GPU_SHARE"
RETRIES = 3  # of a task whose worker died

T = TypeVar("T")


@dataclass(frozen=True)
class Cluster:
    resources: dict[str, float]  # what one task or actor asks for
    slots: int  # how many of those fit

    @classmethod
    def join(cls, most_cpus: int) -> "Cluster":
        """A task gets a share of a GPU where there are GPUs, and otherwise up to `most_cpus` cores of one node."""
        if not ray.is_initialized():
            ray.init(logging_level="ERROR")
        total = ray.cluster_resources()
        try:
            share = float(os.environ.get(GPU_SHARE_VARIABLE) or (GPU_SHARE if total.get("GPU") else 0))
        except ValueError:
            share = -1
        if not 0 <= share <= 0.5:  # an item's task holds its share while its folds run
            raise SuremarkError(f"{GPU_SHARE_VARIABLE} must be a number from 0 to 0.5.")
        if share:
            return cls({"num_cpus": 1, "num_gpus": share}, max(1, int(total.get("GPU", 0))) * int(1 / share))
        largest = max(node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"])
        cpus = max(1, min(most_cpus, int(largest)))
        return cls({"num_cpus": cpus}, max(1, int(total.get("CPU", 0)) // cpus))

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        options = {"name": function.__name__, "max_retries": RETRIES, **self.resources}
        return ray.remote(**options)(_guarded).remote(function, *arguments)


def result_of(task: Any) -> Any:
    """The task's result, or its failure as a SuremarkError."""
    try:
        result = ray.get(task)
    except RayTaskError as error:
        raise SuremarkError(f"A task failed unexpectedly.\n{error}") from None
    except RayError as error:
        raise SuremarkError(f"A task's worker kept dying ({type(error).__name__}). Check the nodes' memory.") from None
    if isinstance(result, SuremarkError):
        raise result
    return result


def _guarded(function: Callable[..., T], *arguments: Any) -> T | SuremarkError:
    """A user's mistake comes back as a value, which Ray does not wrap in a traceback."""
    try:
        return function(*arguments)
    except SuremarkError as error:
        return error
