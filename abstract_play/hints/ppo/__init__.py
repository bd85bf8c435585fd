"""Proximal policy optimisation (Schulman et al., 2017) of the recurrent policy P."""
