# Packs the tarball that `./dev package` writes. Build it with:
#   rattler-build build --recipe packaging/conda --output-dir build/conda
context:
  version: "0.1.0"

package:
  name: sfit
  version: ${{ version }}

source:
  path: ../../build/dist/sfit-${{ version }}-linux-${{ "aarch64" if aarch64 else "x86_64" }}.tar.gz

build:
  skip: not linux
  script:
    - cp -a bin libexec share "$PREFIX"
    - sed -i "s|%h/.local|$PREFIX|" "$PREFIX/share/systemd/user/sfit-agent.service"
  dynamic_linking:
    binary_relocation: false

tests:
  - script:
      - sfit --version

about:
  summary: Makes Slurm jobs finish
  description: >
    sfit stands in for sbatch, corrects each job's memory and time limits from past jobs, and retries or migrates
    those that run out.
  license: MIT
  license_file: share/doc/sfit/LICENSE
