"""`trtfit doctor`."""

import argparse

from ...core.console import say
from ..doctor import examine


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It changes nothing. Lines that begin with ! are problems, each followed by its cure."


def main(args: argparse.Namespace) -> int:
    for finding in examine():
        say("{} {:<13} {}".format("!" if finding.cure else " ", finding.topic, finding.fact))
        if finding.cure:
            say("{:16}cure: {}".format("", finding.cure))
    return 0
