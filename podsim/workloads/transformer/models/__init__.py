"""What a model is, and how a name or a config becomes one."""
