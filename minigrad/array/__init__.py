"""What makes a Variable feel like an array: methods, NumPy's protocols and display."""
