"""A CUDA device for machines that have none.

Its tensors hold real values in the CPU's memory. They say that they are on cuda:0, so regbench takes its CUDA branches,
and they follow CUDA's rules on mixing devices and on reading values. The mark is on a tensor's storage, where it holds
for views and parameters too. It says nothing of CUDA's own kernels, or of speed.
"""

from contextlib import contextmanager

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from regbench.execution import machine, workers
from regbench.runs import team
from regbench.training import hardware

CPU, GPU = torch.device("cpu"), torch.device("cuda:0")
MAY_MIX = {"copy_", "_has_compatible_shallow_copy_type", "view_as", "reshape_as", "expand_as", "_pack_padded_sequence"}


def is_on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "is_on_gpu", False)


def tensors_in(value):
    if isinstance(value, list | tuple):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []


def put_on_gpu(value):
    for tensor in tensors_in(value):
        tensor.untyped_storage().is_on_gpu = True
    return value


def names_gpu(device):
    return torch.device(device).type == "cuda"


class Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        generator.said_device = torch.device(device)
        return generator

    device = property(lambda self: self.said_device)


class Rules(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.__name__, dict(kwargs or {})
        if name in ("__get__", "__set__"):
            return self._attribute(func, *args)
        if name == "_parse_to":
            return func(*args, **kwargs)
        if name in ("to", "cpu", "cuda", "type_as"):
            return self._move(name, *args, **kwargs)
        given = tensors_in([args, *kwargs.values()])
        on_gpu = any(map(is_on_gpu, given))
        if on_gpu:
            self._check(name, given)
        if kwargs.get("device") is not None:
            on_gpu = names_gpu(kwargs["device"])
            kwargs["device"] = CPU if on_gpu else kwargs["device"]
            if name in ("as_tensor", "asarray") and on_gpu != any(map(is_on_gpu, given)):
                return self._move("to", func(*args, **kwargs).clone(), GPU if on_gpu else CPU)
        if kwargs.get("generator") is not None and names_gpu(kwargs["generator"].device) != on_gpu:
            raise RuntimeError(f"{name}: the generator is on another device than the tensor")
        result = func(*args, **kwargs)
        return put_on_gpu(result) if on_gpu and name != "copy_" else result

    def _check(self, name, given):
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        writes_first = name.endswith("_") and not name.endswith("__")
        if name in MAY_MIX or (name == "__getitem__" and is_on_gpu(given[0])):
            return
        if name == "__setitem__" and is_on_gpu(given[0]):  # the indices may be on the CPU
            given = [tensor for tensor in given if tensor.is_floating_point()]
        # A single number on the CPU goes with any device.
        on_cpu = [x for x in given if not is_on_gpu(x) and (x.ndim or (writes_first and x is given[0]))]
        if on_cpu:
            raise RuntimeError(f"{name}: expected all tensors to be on the same device, but found cuda:0 and cpu")

    def _attribute(self, func, tensor, *value):
        name = getattr(func.__self__, "__name__", "")
        if name == "grad" and tensors_in(value) and is_on_gpu(value[0]) != is_on_gpu(tensor):
            raise RuntimeError("the gradient is on another device than its tensor")
        if value or not is_on_gpu(tensor):
            return func(tensor, *value)
        said = {"device": GPU, "is_cuda": True, "is_cpu": False}
        return said[name] if name in said else put_on_gpu(func(tensor))

    def _move(self, name, tensor, *args, **kwargs):
        if name in ("cpu", "cuda"):
            args = (name,)
        copy = kwargs.pop("copy", False)
        device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
        to_gpu = names_gpu(device) if device else is_on_gpu(tensor)
        if tensors_in(args):
            to_gpu = is_on_gpu(args[0])
        copy = copy or to_gpu != is_on_gpu(tensor)
        moved = tensor.to(CPU if to_gpu else device, dtype, copy=copy, memory_format=layout or torch.preserve_format)
        return put_on_gpu(moved) if to_gpu else moved


@contextmanager
def fake_gpu(free_bytes=2**30):
    answers = {
        "get_device_capability": (8, 0),
        "get_device_name": "a fake GPU",
        "mem_get_info": (free_bytes, free_bytes),
        "set_device": None,
    }
    autocast = torch.autocast
    with pytest.MonkeyPatch.context() as patch:
        for name, answer in answers.items():
            patch.setattr(torch.cuda, name, lambda *given, answer=answer: answer)
        patch.setattr(torch.cuda, "default_generators", (Generator(GPU),))
        patch.setattr(torch, "Generator", Generator)
        patch.setattr(torch, "autocast", lambda device_type, *rest, **keys: autocast("cpu", *rest, **keys))
        for module in hardware, machine, team:
            patch.setattr(module, "usable_gpus", lambda: 1)
        assert workers.can_fork(), "a worker that is not forked would not have the fake GPU"
        with Rules():
            yield
