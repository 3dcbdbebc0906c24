"""The options that say how a file of runs is read."""

import argparse

from attestd.traces.formats.catalog import FORMATS


def add_format_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--format", choices=sorted(FORMATS), metavar="NAME", help="read the files as this format: %(choices)s")
    add("--at", default="", metavar="PATH", help="where the messages are in each record, such as request.messages")
