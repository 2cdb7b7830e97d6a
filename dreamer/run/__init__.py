"""Everything around learning: building, the loop, run folders, logging."""
