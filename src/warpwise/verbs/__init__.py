"""What users ask for: load, audit, optimize, tune, check and run."""
