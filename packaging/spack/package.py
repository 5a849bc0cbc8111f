"""Installs the tarball that `./dev package` writes. docs/site.md says how to use this recipe."""
import os
import platform

from spack.package import Package, conflicts, filter_file, install_tree, license, version


class Sfit(Package):
    """sfit stands in for sbatch, corrects each job's memory and time limits from past jobs, and retries or migrates
    those that run out."""

    # As for any package that is downloaded by hand, Spack takes the file from the current folder or from a mirror.
    manual_download = True
    url = f"file://{os.getcwd()}/sfit-0.1.0-linux-{platform.machine()}.tar.gz"

    license("MIT")
    version("0.1.0")
    conflicts("platform=darwin")
    conflicts("platform=windows")

    def install(self, spec: object, prefix: str) -> None:
        install_tree(".", prefix)
        filter_file("%h/.local", prefix, os.path.join(prefix, "share/systemd/user/sfit-agent.service"), string=True)
