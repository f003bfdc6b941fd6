"""A load generator for the paths between storage and a GPU. Its hot loop is C.

with LoadFile(folder, 1 << 30) as file:
    with Load(Job("staged", 64 << 10, threads=8, verify=True), file, accel) as load:
        print(load.run(seconds=2).total.mib_s)
"""

from tutti_native.gds.load.generator import Load, run_together
from tutti_native.gds.load.job import MODES, Job, JobError
from tutti_native.gds.load.result import Result
from tutti_native.gds.load.targets import LoadFile, Target

__all__ = ["MODES", "Job", "JobError", "Load", "LoadFile", "Result", "Target", "run_together"]
