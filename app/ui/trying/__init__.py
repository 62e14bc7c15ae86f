"""Test: each wording on each input, its rules, a repair and a shorter form."""
