"""Why this word, rather than that one? docs/why.md has the method.

`question` needs the model and makes a `Why`. `finding` reads one, with no model.
"""
