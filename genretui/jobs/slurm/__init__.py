"""Workers as Slurm jobs: sending them, asking after them, and their life on a node."""
