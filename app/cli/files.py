"""Commands that read and write data files."""

import typer

commands = typer.Typer()
