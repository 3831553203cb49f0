import click

from controller.service.client import Client


@click.command()
def command() -> None:
    """Print the dashboard's link. It holds the token, so keep it to yourself."""
    client = Client()
    client.get("status")
    click.echo(f"{client.url}/#token={client.token}")
