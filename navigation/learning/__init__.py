"""The learners (PPO and V-RACER), and their shared network, environments and training loop."""
