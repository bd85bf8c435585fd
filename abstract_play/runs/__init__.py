"""What any agent's run needs around its loop: a folder, checkpoints, logs, progress and a clean way to stop."""
