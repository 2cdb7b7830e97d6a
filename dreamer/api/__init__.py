"""What a program calls: training, loading, and the trained agent."""
