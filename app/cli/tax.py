"""`heedmap tax`: what q8 and q4 change."""

import argparse

from heedmap.cli import options
from heedmap.text.conversation import Message


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With no prompt, three closed questions and three open ones are asked."
    options.add_prompt_argument(parser)
    options.add_model_options(parser, precision=False)
    group = parser.add_argument_group("answer")
    options.add_template_options(group)
    options.add_length_option(group)
    parser.add_argument("--json", action="store_true", help="print JSON alone")


def main(args: argparse.Namespace) -> None:
    from heedmap.api.terminal import print_json, print_tables, terminal_reporter
    from heedmap.diagnostics.tax.measuring import measure_tax
    from heedmap.diagnostics.tax.results import tax_report
    from heedmap.diagnostics.tax.tables import tax_tables

    options.check_length(args)
    with terminal_reporter() as reporter:
        given = args.prompt is not None or args.prompt_file is not None
        tax = measure_tax(
            options.model_options(args),
            [options.prompt_text(args, reporter)] if given else [],
            reporter,
            like=options.conversation_for((Message("user", ""),), args),
            max_tokens=args.max_tokens,
        )
    if args.json:
        print_json(tax_report(tax))
    else:
        print_tables(tax_tables(tax))
