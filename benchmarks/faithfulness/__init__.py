"""Is the first thing that `why` says true? docs/faithfulness.md has the method and the figures."""
