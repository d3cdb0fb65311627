"""What users get back from a fit."""
