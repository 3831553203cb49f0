"""Run the installed framework's manager with these arguments, without its start-up chatter."""

import logging
import warnings
from importlib.metadata import entry_points

MANAGERS = ("ryu-manager", "osken-manager")


def main() -> None:
    scripts = entry_points(group="console_scripts")
    manager = next(scripts[name] for name in MANAGERS if name in scripts.names)
    package = manager.module.partition(".")[0]
    logging.getLogger(f"{package}.base.app_manager").setLevel(logging.WARNING)
    logging.lastResort = logging.NullHandler()  # eventlet remarks on a lock that it cannot patch
    with warnings.catch_warnings(action="ignore"):
        run = manager.load()
    run()


if __name__ == "__main__":
    main()
