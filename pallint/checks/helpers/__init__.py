"""What several rules share. Every other folder of `checks` holds rules and nothing else."""
