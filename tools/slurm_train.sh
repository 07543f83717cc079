#!/usr/bin/env bash
# Usage: tools/slurm_train.sh PARTITION JOB_NAME CONFIG WORK_DIR [FLAGS...]
# Set GPUS (the tasks in all), GPUS_PER_NODE, CPUS_PER_TASK and SRUN_ARGS. GPUS_PER_NODE=0 trains on CPUs with gloo.
set -euo pipefail
(($# >= 4)) || { sed -n '2s/^# //p' "$0" >&2; exit 2; }
here=$(dirname "$0")
per_node=${GPUS_PER_NODE:-8}
read -ra extra <<<"${SRUN_ARGS:-}"
((per_node == 0)) || extra+=(--gres="gpu:$per_node" --ntasks-per-node="$per_node")
PYTHONPATH="$here/..${PYTHONPATH:+:$PYTHONPATH}" exec srun --partition="$1" --job-name="$2" --ntasks="${GPUS:-8}" \
  --cpus-per-task="${CPUS_PER_TASK:-5}" --kill-on-bad-exit=1 "${extra[@]}" \
  "${PYTHON:-python}" -u "$here/train.py" "$3" --work-dir "$4" --launcher slurm "${@:5}"
