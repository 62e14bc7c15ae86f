"""What can be asked about a run.

`edits` says what can be changed, `ablate` reruns the model after each change, and `verdict` judges
the result. The other modules are questions put to those three. docs/why.md has the method.
"""
