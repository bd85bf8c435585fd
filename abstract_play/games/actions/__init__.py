"""The search for valid commands."""
