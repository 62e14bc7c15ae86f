"""A result as one file of HTML. Its template, style and script are in resources/web."""
