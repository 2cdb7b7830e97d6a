"""What a run keeps on disk: its folder, checkpoints and metrics. Reports read these too."""
