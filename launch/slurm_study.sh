#!/usr/bin/env bash
# A study over a job array, with one GPU per task. OUT must be on a shared file system. Submitting it again resumes.
# From the checkout, after `make install EXTRAS=cuda`, with an array that starts at 0:
#   sbatch --array=0-15 launch/slurm_study.sh STUDY DATASET OUT
#SBATCH --job-name=zeroeggs-study
#SBATCH --gpus=1
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --signal=TERM@120
#SBATCH --requeue
set -euo pipefail
export JAX_PLATFORMS=${JAX_PLATFORMS:-cuda,cpu}
exec srun .venv/bin/zeroeggs ablate "$1" "$2" --out "$3" --task "${SLURM_ARRAY_TASK_ID:-0}/${SLURM_ARRAY_TASK_COUNT:-1}" "${@:4}"
