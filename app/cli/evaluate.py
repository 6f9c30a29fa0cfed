"""The command that measures the lists offline."""

import typer

commands = typer.Typer()
