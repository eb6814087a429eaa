"""`trtfit heads`."""

import argparse

from ..core.console import say
from ..core.errors import BadInput
from .table import print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", help="print this one as a head file, to edit and give to `convert --head`")


def main(args: argparse.Namespace) -> int:
    from ..sources.head_file import dumps
    from ..sources.heads import canonical_name
    from ..sources.heads.families import HEAD_FILES, as_files

    files = as_files()
    if args.name is not None:
        if canonical_name(args.name) not in files:
            raise BadInput(f"there is no built-in head {args.name!r}. Choose one of: {', '.join(files)}.")
        say(dumps(files[canonical_name(args.name)]).rstrip())
        return 0
    rows = [(name, "head file" if name in HEAD_FILES else "family", file.about) for name, file in files.items()]
    print_table([("--head", "Kind", "The model's outputs"), *rows])
    say("\n`trtfit convert` recognises these by itself, or asks which it is. Only the -raw ones must be named.")
    say("For another model, print the nearest, edit it, and give its path to --head:")
    say("  trtfit heads NAME > head.json")
    return 0
