#!/usr/bin/env bash
# All the GPUs of this machine, in one process. Run it again to resume.
#   launch/gpu_host.sh DATASET RUN [--config large-batch ...]
# SYSTEM=trimodal or SYSTEM=transition trains one of the other two.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
make -s -C "$checkout" install EXTRAS=cuda
# Without this, a missing driver would leave the run on the CPU.
export JAX_PLATFORMS=${JAX_PLATFORMS:-cuda,cpu}
exec "$checkout/.venv/bin/zeroeggs" ${SYSTEM:+"$SYSTEM"} train "$1" --out "$2" "${@:3}"
