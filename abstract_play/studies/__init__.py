"""Many runs at once: sweeps, and the tables and plots that compare them."""
