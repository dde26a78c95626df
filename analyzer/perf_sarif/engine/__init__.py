"""Worker processes, their limits, and the cache. Knows no language."""
