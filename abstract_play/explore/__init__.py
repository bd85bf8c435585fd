"""Go-Explore (Ecoffet et al., Nature 2021) for text games, with behaviour cloning of the best trajectory."""
