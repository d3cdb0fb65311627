"""Tables, files and formulas, checked and turned into arrays."""
