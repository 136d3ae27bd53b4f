"""Times peers for `cargo xtask compare`: python serve.py THREADS.

Each line of input names a function of a module beside this one, with keyword arguments. The
function does the set-up and returns the work to time, or a pair of the work and a function that
describes the work's result. Each line of output is `[seconds, description]`.
"""

import importlib
import json
import os
import statistics
import sys
import time
import warnings

THREADS = int(sys.argv[1])
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = str(THREADS)
if hasattr(os, "sched_setaffinity"):  # JAX has no setting for its thread count
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREADS])
sys.dont_write_bytecode = True
warnings.simplefilter("ignore")

import torch  # noqa: E402 (reads the variables above)

torch.set_default_dtype(torch.float64)
torch.set_num_threads(THREADS)

BUDGET = 0.4
# Past this, first-call costs are negligible and one call is enough.
LONG_CALL = 4.0


def measure(work):
    """The median seconds of warm calls, and the last result."""
    times = []
    while True:
        torch.manual_seed(0)
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
        warm = times[1:]
        if times[0] > LONG_CALL and not getattr(work, "compiles", False):
            return times[0], result
        if sum(warm) > BUDGET:
            return statistics.median_low(warm), result


def main():
    answers, sys.stdout = sys.stdout, sys.stderr  # peers may print
    for line in sys.stdin:
        request = json.loads(line)
        module, name = request["function"].split(".")
        torch.manual_seed(0)
        work = getattr(importlib.import_module(module), name)(**request["arguments"])
        work, describe = work if isinstance(work, tuple) else (work, lambda _: None)
        seconds, result = measure(work)
        print(json.dumps([seconds, describe(result)]), file=answers, flush=True)


main()
