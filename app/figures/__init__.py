"""Descriptions of what is drawn, and their painting. The window and the exports share them."""
