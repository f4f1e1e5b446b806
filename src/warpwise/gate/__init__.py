"""Which findings count: rule names, silencing comments, the baseline and the settings."""
