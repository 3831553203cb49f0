"""`floodwall reproduce`: each paper's experiments, with its method and ours side by side."""

import click

from floodwall.commands.reproduce import cnn_lstm, mutated_traffic

command = click.Group(
    "reproduce",
    [mutated_traffic.command, cnn_lstm.command],
    help="Run a paper's experiments, with its method and ours side by side.",
)
