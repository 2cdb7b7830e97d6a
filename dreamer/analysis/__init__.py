"""From run folders to figures and tables. Nothing here needs TensorFlow."""
