# Shows that the machine has a working AMD GPU, and brings its report back.
#
#   junglegrid run --target digitalocean examples/rocm-smoke.yaml
name: rocm-smoke

resources:
  accelerators: MI300X:1

run: |
  set -e -o pipefail
  echo "Node $SKYPILOT_NODE_RANK of $SKYPILOT_NUM_NODES has $SKYPILOT_NUM_GPUS_PER_NODE GPU."
  # Newer ROCm releases have only amd-smi.
  if command -v rocm-smi > /dev/null; then rocm-smi; else amd-smi list; fi | tee artifacts/gpus.txt
