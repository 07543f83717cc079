#!/usr/bin/env bash
# Usage: tools/dist_test.sh CONFIG CHECKPOINT PROCESSES [FLAGS...]
# One process a GPU with NCCL, or on the CPU with gloo. For several machines set NNODES, NODE_RANK and MASTER_ADDR.
set -euo pipefail
(($# >= 3)) || { sed -n '2s/^# //p' "$0" >&2; exit 2; }
here=$(dirname "$0")
PYTHONPATH="$here/..${PYTHONPATH:+:$PYTHONPATH}" exec "${PYTHON:-python}" -m torch.distributed.run \
  --nnodes="${NNODES:-1}" --node-rank="${NODE_RANK:-0}" --nproc-per-node="$3" \
  --master-addr="${MASTER_ADDR:-127.0.0.1}" --master-port="${PORT:-29500}" \
  "$here/test.py" "$1" "$2" --launcher pytorch "${@:4}"
