import typer

from zeroeggs_jax.cli.train import train_command

app = typer.Typer(help="Join any two clips with a learnt transition.", no_args_is_help=True, rich_markup_mode=None)
app.command()(train_command("transition", "a transition model"))
