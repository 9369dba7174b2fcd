# Teaches a small PyTorch policy to balance a pole. With no --target, it runs on this computer.
#
#   junglegrid run --target digitalocean --env UPDATES=100 examples/cartpole.yaml
name: cartpole

workdir: cartpole

envs:
  UPDATES: 40
  SEED: 0

setup: python -c "import torch; print('PyTorch', torch.__version__)"

run: python train.py --updates "$UPDATES" --seed "$SEED"
