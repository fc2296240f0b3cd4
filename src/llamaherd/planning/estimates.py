"""Speeds from a data sheet, for machines that have not been calibrated. docs/performance.md gives their error."""

from collections.abc import Iterable
from dataclasses import replace

from llamaherd.units import MIB

from .hardware import CPU, Device, Link, Speed

# The share of the data sheet's bandwidth that decoding reaches, and the fixed seconds per layer, by whether
# the weights are in the system's memory or a card's. Fitted by benchmarks/planner.py.
DECODING = {"system": (0.6, 60e-6), "card": (0.8, 60e-6)}
_CPU_SHARE = 0.95  # keeps a CPU behind a GPU on the same memory, which reads prompts far faster
_BYTES_PER_CORE_S = 14e9
_PREFILL_PER_CORE_S = 30e9
_GPU_PREFILL_PER_BYTE = 20
_WORKER_SLOWDOWN = 0.8
_RPC_CALL_S = 0.3e-3
_CARD_DRIVER_IN_HOST = 450 * MIB  # a process that had opened an H200 held 320 to 420 MiB more


def cpu_device(node: str, cores: float, gb_per_s: float) -> Device:
    efficiency, layer_s = DECODING["system"]
    prefill = cores * _PREFILL_PER_CORE_S
    speed = Speed(layer_s, min(_CPU_SHARE * efficiency * gb_per_s * 1e9, cores * _BYTES_PER_CORE_S), prefill, prefill)
    behind_rpc = replace(
        speed, bytes_per_s=speed.bytes_per_s * _WORKER_SLOWDOWN, prefill_per_s=prefill * _WORKER_SLOWDOWN
    )
    return Device(node, CPU, "cpu", speed, behind_rpc)


def gpu_device(node: str, name: str, backend: str, gb_per_s: float, memory: int | None) -> Device:
    efficiency, layer_s = DECODING["system" if memory is None else "card"]
    prefill = gb_per_s * 1e9 * _GPU_PREFILL_PER_BYTE
    speed = Speed(layer_s, efficiency * gb_per_s * 1e9, prefill, prefill / 2)
    return Device(node, name, backend, speed, speed, memory)


def link(mbit: float = 1000, rtt_ms: float = 0.3) -> Link:
    rtt_s = rtt_ms / 1000
    return Link(hop_s=2 * rtt_s + _RPC_CALL_S, reduce_s=rtt_s + _RPC_CALL_S / 2, bytes_per_s=0.94 * mbit * 1e6 / 8)


def usable_memory(available: int, devices: Iterable[Device]) -> int:
    """Leave memory for the supervisors, a login, the kernel's own needs, and the driver of any card."""
    has_card = any(device.memory is not None for device in devices)
    return max(int(0.98 * available) - 80 * MIB - _CARD_DRIVER_IN_HOST * has_card, 0)
