"""`why --prompts FILE --heads --mean` and `compare --pairs FILE --patch`: heads over a table."""

import argparse
from typing import Any

from heedmap.cli import drawing, options, outputs
from heedmap.errors import InputError


def main(args: argparse.Namespace, path: str, patches: bool) -> int:
    from heedmap.api.exports import Export
    from heedmap.api.terminal import print_json, print_tables, terminal_reporter
    from heedmap.cli.fallback import as_library, with_model

    if args.save:
        raise InputError("--save holds one run. For a table's results, use --export.")
    for out in args.export:
        outputs.check_export(out, args, without=[".npy"])
    with terminal_reporter() as reporter:
        usual = options.prompt_options(args, reporter, outputs.chosen_tokens(args))
        prompts = usual.read_table(path, reporter, args.encoding)
        if patches and (single := next((each for each in prompts if not each.other), None)):
            raise InputError(f"{single.where}: A pair needs two prompts, as `a` and `b`.")
        ablation: Any = None if patches else args.ablate or "zero"
        study = with_model(
            options.model_options(args),
            [],
            lambda model: as_library(model, reporter).study(prompts, ablation),
            reporter,
        )
        print_json(study.to_dict()) if args.json else print_tables(study.tables())
        for out in args.export:
            if out.suffix.lower() in outputs.IMAGES:
                drawing.draw_study(study.record, out, args)
            else:
                Export(study.record).write(out)
            reporter.notice(f"Wrote {out}")
    return 0
