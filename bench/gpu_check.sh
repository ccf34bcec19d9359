#!/usr/bin/env bash
# Builds the kernels for this machine's GPU, and tests, sanitises and times them. Each step has a share of 8 minutes.
set -uo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
failed=()

step() {
  local name=$1 seconds=$2
  shift 2
  echo "== $name"
  timeout "$seconds" "$@" || failed+=("$name")
}

TORCH_CUDA_ARCH_LIST=$("$python" -c 'import torch; print(*torch.cuda.get_device_capability(), sep=".")') || exit 1
export TORCH_CUDA_ARCH_LIST
step build 100 "$python" setup.py --quiet build_ext --inplace
"$python" -c 'from torchsal.ops import kernel_status as s; assert s()["cuda_kernels"], s()' || exit 1

pytest=("$python" -m pytest -q --device cuda)
small=(tests/ops/test_kernels.py -k "reference and size1 or large or orthogonal_rows_have or nan")
step tests 160 "${pytest[@]}" tests/ops tests/vision tests/longterm tests/online tests/test_methods.py \
  tests/test_streaming.py -m "not pretrained" -k "not calls_and_read_backs and not real_clips"
step memcheck 50 env PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --error-exitcode 1 \
  --kernel-name kns=torchsal "${pytest[@]}" "${small[@]}"
step synccheck 40 compute-sanitizer --tool synccheck --error-exitcode 1 --kernel-name kns=torchsal \
  "${pytest[@]}" "${small[@]}"
step kernels 75 "$python" -m bench.kernels --device cuda
step stages 35 "$python" -m bench.stages --device cuda

if ((${#failed[@]})); then
  echo "failed: ${failed[*]}" >&2
  exit 1
fi
