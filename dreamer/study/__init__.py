"""Studies: variants times tasks times seeds, checked first and then run side by side."""
