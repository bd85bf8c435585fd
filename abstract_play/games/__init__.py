"""Text games on the Z-machine. NumPy only: nothing here imports JAX."""

import gymnasium

gymnasium.register(
    "abstract_play/TextGame-v0",
    entry_point="abstract_play.games.env:TextGame",
    vector_entry_point="abstract_play.games.pool:GamePool",
)
