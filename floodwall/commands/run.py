import os
import sys
from pathlib import Path

import click


@click.command(context_settings={"ignore_unknown_options": True})
@click.option("--config", "config_path", type=click.Path(path_type=Path), help="A TOML file.")
@click.argument("manager_options", nargs=-1, type=click.UNPROCESSED)
def command(config_path: Path | None, manager_options: tuple[str, ...]) -> None:
    """Start the controller, on Ryu if that is installed and else on os-ken.

    Other options go to the framework's manager, such as --ofp-tcp-listen-port or --log-file.
    """
    import controller
    from controller.config import CONFIG_VARIABLE, current_config
    from detector.bundle import Bundle

    if config_path:
        os.environ[CONFIG_VARIABLE] = str(config_path.absolute())
    Bundle.load(current_config().bundle).check()
    app = Path(controller.__file__).with_name("app.py")
    # A fresh interpreter for eventlet to patch, under this process's id, which signals go to.
    launch = [sys.executable, "-P", "-m", "floodwall.launch"]
    os.execv(sys.executable, [*launch, *manager_options, str(app)])
