"""What users ask for: load, audit, optimize, check and run."""
