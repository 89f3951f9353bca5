#!/usr/bin/env bash
# Every host of a TPU pod. It copies this checkout's wheel and a prepared dataset to each. Run it again to resume.
#   launch/tpu_pod.sh TPU_NAME ZONE DATASET gs://BUCKET/RUN [--config large-batch ...]
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
tpu=$1 zone=$2 dataset=$3 run=$4
on_all=(--zone "$zone" --worker all)
parcel=$(mktemp -d)
trap 'rm -rf "$parcel"' EXIT

make -s -C "$checkout" .tools/ready
"$checkout/.tools/bin/uv" build --quiet --wheel --out-dir "$parcel/zeroeggs" "$checkout"
tar -C "$dataset" --exclude derived -cf "$parcel/zeroeggs/dataset.tar" .
gcloud compute tpus tpu-vm scp --recurse "$parcel/zeroeggs" "$tpu": "${on_all[@]}"
gcloud compute tpus tpu-vm ssh "$tpu" "${on_all[@]}" --command "
  set -e; cd zeroeggs; mkdir -p dataset; tar -C dataset -xf dataset.tar
  python3 -m pip install --quiet --user uv
  python3 -m uv venv --quiet --allow-existing --python 3.12 venv
  python3 -m uv pip install --quiet --python venv --reinstall-package zeroeggs-jax \"\$(ls -t *.whl | head -1)[tpu]\"
  venv/bin/zeroeggs train dataset --coordinator auto $(printf '%q ' --out "$run" "${@:5}")"
