"""Whether a campaign's memory keeps growing. Options that it does not know go to `tilefuzz fuzz`."""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil

from benchmarks.running import fuzz

SAMPLE_SECONDS = 5
WARM_UP_SECONDS = 300


def megabytes() -> float:
    """Of the campaign and all of its processes."""
    total = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total / 2**20


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--time", default="30m")
    args, options = parser.parse_known_args()
    samples = []
    with ThreadPoolExecutor(1) as thread:
        campaign = thread.submit(fuzz, "--time", args.time, "--seed", 1, "--jobs", 1, *options)
        while not campaign.done():
            samples.append(megabytes())
            time.sleep(SAMPLE_SECONDS)
    summary, warm = campaign.result(), WARM_UP_SECONDS // SAMPLE_SECONDS
    print(f"{summary['checked']} cases checked, in {summary['cpu_seconds']:.0f} CPU-seconds.")
    print(f"{len(summary['findings'])} findings, of {sum(f['count'] for f in summary['findings'])} failures.")
    peaks = [f"{max(samples[start : start + warm]):.0f}" for start in range(0, len(samples), warm)]
    print(f"Peak MB in each 5 minutes: {', '.join(peaks)}.")
