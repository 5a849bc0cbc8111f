"""What the probe costs a job. `./dev bench probe` runs it on a testbed, where the probe sums processes."""
import os
import pathlib
import subprocess

ROOT = pathlib.Path(os.environ["TESTBED_ROOT"])
SECONDS = 120
# The job reads the figures of its own probe from /proc, as it ends.
SCRIPT = """#!/bin/bash
#SBATCH --mem=1500 --time=5 --output=probe.log
#SFIT measure
for _ in $(seq "$1"); do sleep 200 & done
sleep "$2"
probe=/proc/$(pgrep -f "sfit-probe .* $$\\$")
echo $(cut -d' ' -f1 $probe/schedstat) $(awk '/^(VmHWM|RssAnon)/ { print $2 }' $probe/status) \\
    $(awk '/^syscw/ { print $2 }' $probe/io)
kill $(jobs -p)
"""


def cost(processes):
    (ROOT / "probe.sh").write_text(SCRIPT)
    command = ["sfit-sbatch", "--wait", "--quiet", "probe.sh", str(processes), str(SECONDS)]
    subprocess.run(command, cwd=ROOT, env=os.environ | {"SFIT_HOME": str(ROOT / "home")}, check=True)
    nanoseconds, peak, own, writes = map(int, (ROOT / "probe.log").read_text().split())
    print(
        f"{processes} processes for {SECONDS} s: {nanoseconds / 1e9 / SECONDS:.3%} of a core, "
        f"{peak * 1024 / 1e6:.1f} MB at most, {own * 1024 / 1e6:.1f} MB of it private, {writes} writes",
        flush=True,
    )


if __name__ == "__main__":
    for count in (1, 500):
        cost(count)
