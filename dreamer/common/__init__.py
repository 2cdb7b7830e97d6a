"""What every layer needs: errors, files, threads, callbacks and the shapes of observations."""
