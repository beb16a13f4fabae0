"""What the commands print for people. Each view yields lines, which `terminal.echo` writes."""
