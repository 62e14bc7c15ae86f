"""Testing wordings on many inputs: checks, each rule kept or broken, repairs and shorter wordings.

A `Suite` is what the user wrote, and a `Trial` adds the model's replies. Everything else is worked
out from those replies, so it can stop anywhere and go on, and nothing is answered twice.
"""
