"""How busy the GPU is: from tegrastats on a Jetson, from NVML elsewhere."""

import ctypes
import os
import re
import shutil
import subprocess
import threading
from typing import NamedTuple, Optional, Union


class Reading(NamedTuple):
    """Every field is missing on some board."""

    gpu_load: Optional[int] = None  # per cent
    ram_used_mb: Optional[int] = None
    ram_total_mb: Optional[int] = None
    swap_used_mb: Optional[int] = None
    power_mw: Optional[int] = None  # the module's input, or the sum of its rails where it reports no total
    hottest_c: Optional[float] = None


def parse_tegrastats(line: str) -> Reading:
    """Reads by token, since the fields and their order differ from board to board."""

    def number(pattern: str) -> Optional[int]:
        match = re.search(pattern, line)
        return int(match.group(1)) if match else None

    rails = {name: int(now) for name, now in re.findall(r"(\w+) ([0-9]+)(?:mW)?(?:/[0-9]+(?:mW)?){1,2}(?!\S)", line)}
    rails.pop("NC", None)  # not connected
    if "VIN_SYS_5V0" in rails:
        rails.pop("VDDQ_VDD2_1V8AO", None)  # an AGX Orin's memory, which that rail feeds
    totals = [rails[name] for name in ("VDD_IN", "POM_5V_IN", "VIN") if name in rails]
    sensors = re.findall(r"(\w+)@(-?[0-9]+(?:\.[0-9]+)?)C", line)
    # The PMIC always says 100, and a sensor that is off says -256.
    degrees = [float(value) for name, value in sensors if name != "PMIC" and float(value) > -256]
    return Reading(
        gpu_load=number(r"\bGR3D(?:_FREQ)? ([0-9]+)%"),
        ram_used_mb=number(r"\bRAM ([0-9]+)/[0-9]+MB"),
        ram_total_mb=number(r"\bRAM [0-9]+/([0-9]+)MB"),
        swap_used_mb=number(r"\bSWAP ([0-9]+)/[0-9]+MB"),
        power_mw=totals[0] if totals else sum(rails.values()) if rails else None,
        hottest_c=max(degrees, default=None),
    )


class Tegrastats:
    """Runs tegrastats until `close`. Should this process be killed, its next write ends it too."""

    def __init__(self, interval_ms: int = 1000) -> None:
        self._reading = Reading()
        self._process = subprocess.Popen(
            ["tegrastats", "--interval", str(interval_ms)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        threading.Thread(target=self._read, daemon=True).start()

    def latest(self) -> Reading:
        return self._reading

    def close(self) -> None:
        self._process.kill()
        self._process.wait()

    def _read(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as lines:
            for line in lines:
                self._reading = parse_tegrastats(line.decode("ascii", "replace"))


class Nvml:
    """The load of the GPU that CUDA numbers 0. Without a driver, every reading is empty."""

    def __init__(self) -> None:
        self._device = ctypes.c_void_p()
        self._library: Optional[ctypes.CDLL] = None
        try:
            library = ctypes.CDLL("libnvidia-ml.so.1")
            if library.nvmlInit_v2() != 0:
                return
        except (OSError, AttributeError):
            return
        self._library = library
        first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0].strip()
        if first.isdigit():
            library.nvmlDeviceGetHandleByIndex_v2(int(first), ctypes.byref(self._device))
        else:
            library.nvmlDeviceGetHandleByUUID(os.fsencode(first), ctypes.byref(self._device))

    def latest(self) -> Reading:
        rates = (ctypes.c_uint * 2)()  # of the GPU, and of its memory
        if (
            self._library is None
            or not self._device
            or self._library.nvmlDeviceGetUtilizationRates(self._device, rates)
        ):
            return Reading()
        return Reading(gpu_load=rates[0])

    def close(self) -> None:
        if self._library is not None:
            self._library.nvmlShutdown()
            self._library = None


Gauge = Union[Tegrastats, Nvml]


def open_gauge() -> Gauge:
    return Tegrastats() if shutil.which("tegrastats") else Nvml()
