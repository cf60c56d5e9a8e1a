"""Simulated vendor libraries, on which the real collector runs with no GPU.

Each module here has `environment()`, which builds its libraries and returns the variables that put them in front of
a process, and the functions that drive the devices from inside such a process.
"""

# By backend.
SIMULATORS = {"cupti": "sim.cuda", "rocprofiler": "sim.rocm"}
