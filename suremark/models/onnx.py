"""Trace a forward pass to ONNX, and run it in ONNX Runtime with an adapter among its inputs."""

import logging
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from suremark.errors import SuremarkError
from suremark.models.lora import Lora
from suremark.models.runtime import Runtime

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when onnxruntime is imported

PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}
# For each input, an example and the number of its leading dimensions that may vary.
Examples = Mapping[str, tuple[Tensor, int]]


class _Traced(nn.Module):
    def __init__(self, network: nn.Module, run: Callable[..., Tensor]) -> None:
        super().__init__()
        self.network, self._run = network, run

    def forward(self, inputs: list[Tensor]) -> Tensor:
        return self._run(*inputs)


@torch.no_grad()
def trace(network: nn.Module, run: Callable[..., Tensor], examples: Examples, output: str) -> Any:
    """`run`, whose weights are those of `network`, as an ONNX model."""
    shapes = [dict.fromkeys(range(varying), torch.export.Dim.DYNAMIC) for _, varying in examples.values()]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Traced(network, run).eval(),
            ([example for example, _ in examples.values()],),
            input_names=list(examples),
            output_names=[output],
            dynamic_shapes=(shapes,),
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    return program.model_proto


class Session:
    """Stands in for `run(*inputs, lora)`. One graph serves every item, whatever its rank."""

    def __init__(
        self, network: nn.Module, layers: Sequence[str], run: Callable[..., Tensor], examples: Examples, at: Runtime
    ) -> None:
        self._at, self._names, self._no_update = at, [*examples], {}
        for name in layers:
            outputs, inputs = network.get_submodule(name).weight.shape  # type: ignore[misc]
            self._no_update[name] = (
                torch.zeros(2, inputs, device=at.device),
                torch.zeros(outputs, 2, device=at.device),
            )
        matrices = {
            f"{name}/{side}": (m, 1) for name in layers for side, m in zip("ab", self._flat(name, {}), strict=True)
        }
        self._names += matrices

        def with_adapter(*tensors: Tensor) -> Tensor:
            given, flat = tensors[: len(examples)], tensors[len(examples) :]
            return run(*given, {name: (flat[2 * k], flat[2 * k + 1].T) for k, name in enumerate(layers)})

        self._session = _open(trace(network, with_adapter, {**examples, **matrices}, "features"), at)

    def __call__(self, *arguments: Any) -> Tensor:
        *inputs, lora = arguments
        tensors = [x.contiguous() for x in inputs] + [m for name in self._no_update for m in self._flat(name, lora)]
        binding = self._session.io_binding()
        for name, x in zip(self._names, tensors, strict=True):
            element = torch.empty(0, dtype=x.dtype).numpy().dtype.type
            binding.bind_input(name, self._at.device, 0, element, tuple(x.shape), x.data_ptr())
        binding.bind_output("features")
        if self._at.device == "cuda":
            torch.cuda.synchronize()  # ONNX Runtime has a stream of its own
        self._session.run_with_iobinding(binding)
        return torch.from_numpy(binding.copy_outputs_to_cpu()[0])

    def _flat(self, name: str, lora: Lora) -> tuple[Tensor, Tensor]:
        """Both matrices with the rank first."""
        a, b = lora.get(name, self._no_update[name])
        return a.contiguous(), b.T.contiguous()


def _open(model: Any, at: Runtime) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # it shares its cores with torch
    provider = PROVIDERS[at.device]
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, [provider], enable_fallback=0)
    if provider not in session.get_providers():  # ONNX Runtime falls back to the CPU and raises nothing
        raise SuremarkError(
            "ONNX Runtime could not start on CUDA. Check its CUDA and cuDNN libraries, or use --runtime torch."
        )
    return session
