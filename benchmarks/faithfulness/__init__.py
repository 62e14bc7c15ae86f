"""Does a ranking find a word that is known to matter? docs/faithfulness.md has the method."""
