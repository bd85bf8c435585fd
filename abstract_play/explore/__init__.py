"""The `explore` preset: an archive finds routes, and the skill agent's network learns to play the best."""
