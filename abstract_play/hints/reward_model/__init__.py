"""The reward model R, which scores actions against a hint, and the reward shaping that it gives."""
