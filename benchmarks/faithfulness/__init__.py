"""Does steering find a word that is known to matter? Run `python -m benchmarks.faithfulness`."""
