#!/usr/bin/env bash
# One process per GPU. Slurm sends SIGTERM before the time limit, the run saves, and submitting it again resumes.
# From the checkout, after `make install EXTRAS=cuda`:
#   sbatch launch/slurm.sh DATASET RUN [--config large-batch ...]
# SYSTEM=trimodal or SYSTEM=transition trains one of the other two.
#SBATCH --job-name=zeroeggs
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --signal=TERM@120
#SBATCH --requeue
set -euo pipefail
export JAX_PLATFORMS=${JAX_PLATFORMS:-cuda,cpu}
exec srun --kill-on-bad-exit .venv/bin/zeroeggs ${SYSTEM:+"$SYSTEM"} train "$1" --out "$2" --coordinator auto "${@:3}"
