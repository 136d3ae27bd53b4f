"""BoTorch's whole loops on Hartmann-6, from the same first points and with the same restarts as ours.

    cargo run --release -p benches --bin loop_operations -- --loops | python hartmann_loop.py
"""

import json
import statistics
import sys
import warnings

sys.dont_write_bytecode = True
warnings.simplefilter("ignore")

import torch  # noqa: E402
from botorch.test_functions import Hartmann  # noqa: E402

from loop_operations import step  # noqa: E402

torch.set_default_dtype(torch.float64)
torch.set_num_threads(1)


def main():
    hartmann, results = Hartmann(6, negate=True), []
    for run in map(json.loads, sys.stdin):
        torch.manual_seed(run["seed"])
        x = torch.tensor(run["x"])
        while len(x) < run["evaluations"]:
            x = torch.cat([x, step(x, hartmann(x)[:, None], **run["options"])[1]])
        results.append((run["best"], hartmann(x).max().item()))
        print("seed {}: ours {:.4f}, BoTorch {:.4f}".format(run["seed"], *results[-1]), flush=True)
    print("median: ours {:.4f}, BoTorch {:.4f}".format(*map(statistics.median, zip(*results))))


main()
