"""Pages about runs: the self-contained report and the live dashboard."""
