"""Heedmap beside transformers: the same weights and prompts, in one run."""

from heedmap.diagnostics.race.result import OURS, PEER, RaceOptions, RaceResult, race_report
from heedmap.diagnostics.race.running import run_race
from heedmap.diagnostics.race.tables import race_tables

__all__ = ["OURS", "PEER", "RaceOptions", "RaceResult", "race_report", "race_tables", "run_race"]
