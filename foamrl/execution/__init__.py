"""Jobs that describe real episodes, and the executors that run them here or on Slurm."""
