"""Story files and the two Z-machines that run them: Jericho's Frotz, and one that Numba compiles."""
