"""What a profile says of each device's sensors. Whatever is unknown is left out."""

from __future__ import annotations

from typing import Any

from proton_backends.sums import Meter, Sums

_THROTTLED = "throttled"
_MEANS = ("utilization_percent", "clock_mhz", "memory_clock_mhz")


def facts(sums: Sums) -> dict[str, dict[str, Any]]:
    """By device id."""
    return {str(meter.device): found for meter in sums.meters if (found := _energy(sums, meter) | _gauges(meter))}


def notes(sums: Sums) -> list[str]:
    return [
        f"the sensor of GPU {meter.device} fell behind, so the energy of {meter.unshared:,} launches counts as idle"
        for meter in sums.meters
        if meter.unshared and meter.time
    ]


def _energy(sums: Sums, meter: Meter) -> dict[str, Any]:
    if not meter.time:
        return {}
    return {
        "seconds": meter.time / 1e9,
        "energy_j": meter.idle_joules + sum(work.energy for work in sums.work if work.device == meter.device),
        "idle_energy_j": meter.idle_joules,
        "energy_source": "power" if "from_power" in meter.gauges else "counter",
        "mean_power_w": meter.joules / meter.time * 1e9,
    }


def _gauges(meter: Meter) -> dict[str, Any]:
    means = {quantity: mean for quantity, (mean, _) in meter.gauges.items()}
    peaks = {quantity: peak for quantity, (_, peak) in meter.gauges.items()}
    found: dict[str, Any] = {f"mean_{quantity}": means[quantity] for quantity in _MEANS if quantity in means}
    if "power_w" in peaks:
        found["peak_power_w"] = peaks["power_w"]
    if "memory_bytes" in peaks:
        found["peak_memory_bytes"] = int(peaks["memory_bytes"])
    if "max_clock_mhz" in peaks:
        found["max_clock_mhz"] = peaks["max_clock_mhz"]
    if _THROTTLED in means:
        reasons = {name.partition(".")[2]: share for name, share in means.items() if name.startswith(_THROTTLED + ".")}
        found["throttled_share"] = means[_THROTTLED]
        found["throttle_reasons"] = {reason: share for reason, share in reasons.items() if share}
    return found
