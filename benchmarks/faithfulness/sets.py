"""The benchmark's sets of prompts, by name."""

from benchmarks.faithfulness import assumed_prompts, checked_prompts, independent_prompts
from benchmarks.faithfulness.cases import Case, build_cases, deal_cases

SETS: dict[str, list[Case]] = {
    "assumed": build_cases(assumed_prompts.TEMPLATES),
    "checked": build_cases(checked_prompts.TEMPLATES),
    "independent": deal_cases(independent_prompts.TEMPLATES),
}
