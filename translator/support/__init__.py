"""What every stage uses: files, the cache, paths and child processes."""
