"""Test-only programs that print what all_reduce_perf prints, and export what nsys exports.

Run as `stand_ins.py NAME ARGUMENT...`. PLANT holds faults, each as KIND:VARIABLE=VALUE.
DEFAULTS is the time with no variable set, as a multiple of the reference's.
A test starts them hundreds of times, so they import little.
"""

import os
import sys

FLOOR_US, BYTES_PER_US = 20.0, 10_000
SIGKILL = 9


def planted(kind):
    faults = (fault.split(":") for fault in os.environ.get("PLANT", "").split())
    return any(
        name == kind and os.environ.get(rule.split("=")[0]) == rule.split("=")[1]
        for name, rule in faults
    )


def microseconds(size):
    if not any(name.startswith("NCCL_") for name in os.environ):
        return (FLOOR_US + size / BYTES_PER_US) * float(os.environ.get("DEFAULTS", 1.25))
    channels, threads = (int(os.environ[name]) for name in ("NCCL_MAX_NCHANNELS", "NCCL_NTHREADS"))
    return (FLOOR_US + size / BYTES_PER_US) * (12 / channels) ** 0.5 * (512 / threads) ** 0.25


def sizes(options):
    size = int(options["-b"])
    while size <= int(options["-e"]):
        yield size
        size = (
            size * int(options["-f"]) if "-f" in options else size + int(options.get("-i", 1 << 20))
        )


def all_reduce_perf(arguments):
    options = dict(zip(arguments[::2], arguments[1::2], strict=True))
    print("# Collective test starting: all_reduce_perf")
    print(f"# nThread 1 nGpus {options['-g']} minBytes {options['-b']} maxBytes {options['-e']}")
    for rank in range(int(options["-g"])):
        print(f"#  Rank {rank} Group 0 Pid 77 on node1 device {rank} [0000:0{rank}:00] Test GPU")
    print("#  size count type redop root" + "  time algbw busbw #wrong" * 2)
    wrong = 7 if planted("wrong") else 0
    for cycle in range(int(options.get("-N", 1))):
        for size in sizes(options):
            print(f"{size:12} {size // 4:12} float sum -1", end="")
            if os.environ.get("NCCL_DEBUG_SUBSYS") == "TUNING":
                protocol = "LL" if planted("protocol") else "SIMPLE"
                print(
                    f"node1:7:7 [0] NCCL INFO AllReduce: {size} Bytes -> Algo RING proto {protocol}"
                )
            if planted("crash") and cycle:
                print(flush=True)
                os.kill(os.getpid(), SIGKILL)
            time = microseconds(size) * (1 + cycle % 3 / 1000)
            print(f"  {time:7.2f} {size / time / 1e3:6.2f} {size / time / 1e3:6.2f} {wrong:6}" * 2)
    print(f"# Out of bounds values : {wrong} {'FAILED' if wrong else 'OK'}")
    return options, 1 if wrong else 0


def nsys(arguments):
    import sqlite3

    at = arguments.index("--output")
    options, status = all_reduce_perf(arguments[at + 3 :])
    grid = 3 if planted("grid") else int(os.environ["NCCL_MAX_NCHANNELS"])
    block = int(os.environ["NCCL_NTHREADS"]) + 32
    nanoseconds = round(
        microseconds(int(options["-b"])) * (400 if planted("fast-under-nsys") else 900)
    )
    warm_up, other = [(1, 50 * nanoseconds)] * 5, [(2, 999)]
    kernels = warm_up + [(1, nanoseconds)] * int(options["-n"]) + other
    stem = arguments[at + 1].replace("%h", "node1").replace("%p", str(os.getpid()))
    database = sqlite3.connect(f"{stem}.sqlite")
    database.executescript(
        "PRAGMA synchronous = OFF; CREATE TABLE StringIds (id, value);"
        "INSERT INTO StringIds VALUES (1, 'ncclDevKernel_AllReduce_Sum_f32_RING_LL'), (2, 'check');"
        "CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL"
        " (start, end, deviceId, shortName, gridX, gridY, gridZ, blockX, blockY, blockZ)"
    )
    database.executemany(
        f"INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES (?, ?, 0, ?, {grid}, 1, 1, {block}, 1, 1)",
        [(n * 10**10, n * 10**10 + length, name) for n, (name, length) in enumerate(kernels)],
    )
    database.commit()
    return options, status


if __name__ == "__main__":
    program = {"all_reduce_perf": all_reduce_perf, "nsys": nsys}[sys.argv[1]]
    sys.exit(program(sys.argv[2:])[1])
