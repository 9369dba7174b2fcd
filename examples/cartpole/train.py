"""REINFORCE on the cart-pole problem, with all of a batch's episodes simulated at once."""

import argparse

import torch

EPISODES = 128
MAX_STEPS = 200
DISCOUNT = 0.98

GRAVITY, CART_KG, POLE_KG, HALF_POLE_M, PUSH_N, TICK_S = 9.8, 1.0, 0.1, 0.5, 10.0, 0.02
MAX_OFFSET_M, MAX_ANGLE_RAD = 2.4, 0.21


def advance(state: torch.Tensor, pushes_right: torch.Tensor) -> torch.Tensor:
    """Move each cart on by a tick. A row is an offset, a speed, an angle and a spin."""
    _, speed, angle, spin = state.unbind(1)
    sin, cos, total_kg = angle.sin(), angle.cos(), CART_KG + POLE_KG
    push = (PUSH_N * (2 * pushes_right - 1) + POLE_KG * HALF_POLE_M * spin**2 * sin) / total_kg
    twist = (GRAVITY * sin - cos * push) / (HALF_POLE_M * (4 / 3 - POLE_KG * cos**2 / total_kg))
    acceleration = push - POLE_KG * HALF_POLE_M * twist * cos / total_kg
    return state + TICK_S * torch.stack([speed, acceleration, spin, twist], dim=1)


@torch.no_grad()
def play(policy: torch.nn.Module, device: str) -> list[torch.Tensor]:
    """Return the states, the actions and whether the pole was still up, by step and episode."""
    state = torch.empty(EPISODES, 4, device=device).uniform_(-0.05, 0.05)
    is_up = torch.ones(EPISODES, dtype=torch.bool, device=device)
    steps = []
    while len(steps) < MAX_STEPS and is_up.any():
        action = policy(state).squeeze(-1).sigmoid().bernoulli()
        steps.append((state, action, is_up))
        state = torch.where(is_up[:, None], advance(state, action), state)
        is_up = is_up & (state[:, 0].abs() < MAX_OFFSET_M) & (state[:, 2].abs() < MAX_ANGLE_RAD)
    return [torch.stack(column) for column in zip(*steps, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--updates", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    torch.manual_seed(arguments.seed)
    torch.set_num_threads(1)  # The tensors are too small to share out.
    # PyTorch's ROCm builds call an AMD GPU "cuda" too.
    device = "cuda" if torch.cuda.is_available() else "cpu"
    print("Training on", torch.cuda.get_device_name() if device == "cuda" else "the CPU")

    layers = torch.nn.Linear(4, 32), torch.nn.Tanh(), torch.nn.Linear(32, 1)
    policy = torch.nn.Sequential(*layers).to(device)
    optimizer = torch.optim.Adam(policy.parameters(), lr=0.03)
    for update in range(1, arguments.updates + 1):
        states, actions, is_up = play(policy, device)
        # Each step earns 1, so a return is a geometric sum over the steps that are left.
        returns = (1 - DISCOUNT ** is_up.flip(0).cumsum(0).flip(0)) / (1 - DISCOUNT)
        baseline = returns.sum(1, keepdim=True) / is_up.sum(1, keepdim=True)
        choice = torch.distributions.Bernoulli(logits=policy(states).squeeze(-1))
        optimizer.zero_grad()
        (-choice.log_prob(actions) * (returns - baseline))[is_up].mean().backward()
        optimizer.step()
        if update == 1 or update % 10 == 0:
            print(f"update {update}: the pole stays up for {is_up.sum() / EPISODES:.0f} steps")
    torch.save(policy.cpu().state_dict(), "artifacts/policy.pt")


if __name__ == "__main__":
    main()
