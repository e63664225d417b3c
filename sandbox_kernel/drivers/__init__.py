"""Where a sandbox lives."""
