"""The `crowdrec` command. Commands import what they need when run, so `--help` stays quick."""
