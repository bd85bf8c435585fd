"""The layers and the supervised training that the policy, the reward model and the hint generator share."""
