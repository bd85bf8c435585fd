"""What every part stands on: errors, printing, downloads, checks of values and worker processes."""
