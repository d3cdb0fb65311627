"""The timed jobs, a module for each kind of model."""
