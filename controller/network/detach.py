"""Take Floodwall off an Open vSwitch bridge, with that switch's own programs."""

import re
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from controller.network.switch.cookies import SIGNATURE
from controller.network.switch.meters import FIRST_ID
from detector.errors import InputError

OUR_COOKIES = f"cookie={SIGNATURE << 52:#x}/{0xFFF << 52:#x}"
RETURN_S = 1.5
"""A controller that is still attached has put its entries back by then."""
TIMEOUT_S = 30


def detach(bridge: str, target: str | None) -> None:
    """Remove the controller at `target` from a bridge, and then all that Floodwall left in it."""
    ours = _ofctl("dump-flows", bridge, OUR_COOKIES)
    if target:
        _remove_controller(bridge, target)
    _ofctl("del-flows", bridge, OUR_COOKIES)
    used = _meters_in(_ofctl("dump-flows", bridge))
    present = set(map(int, re.findall(r"meter=(\d+)", _ofctl("dump-meters", bridge))))
    for meter in present - used:
        if meter >= FIRST_ID or meter in _meters_in(ours):
            _ofctl("del-meter", bridge, f"meter={meter}")
    if re.search(r" table=0,.* priority=0 ", ours):  # it forwarded, and so had set this
        _ofctl("set-frags", bridge, "normal")
    if targets := list(_controllers(bridge)):
        time.sleep(RETURN_S)
        if "cookie=" in _ofctl("dump-flows", bridge, OUR_COOKIES):
            raise InputError(
                f"Floodwall is still attached to {bridge}, and has put its entries back. "
                f"Name its address, which is one of: {', '.join(targets)}"
            )


def _remove_controller(bridge: str, target: str) -> None:
    """Open vSwitch wipes a bridge that loses its last controller, so others' entries are saved."""
    controllers = _controllers(bridge)
    if target not in controllers:
        raise InputError(
            f"{bridge} has no controller {target}; it has {', '.join(controllers) or 'none'}"
        )
    primaries = [each for each, record in controllers.items() if _is_primary(each, record)]
    removal = "ovs-vsctl", "remove", "bridge", bridge, "controller", controllers[target]
    if primaries != [target]:
        _run(*removal)
        return
    meters = re.findall(r"meter=.*?(?=\nmeter=|\Z)", _ofctl("dump-meters", bridge), re.DOTALL)
    meters = [" ".join(meter.split()) for meter in meters]
    groups = re.findall(r"group_id=.*", _ofctl("dump-groups", bridge))
    entries = _ofctl("--no-stats", "dump-flows", bridge).splitlines()
    theirs = [line for line in entries if not re.match(rf" ?cookie={SIGNATURE:#x}\w{{13}},", line)]
    with tempfile.NamedTemporaryFile("w", prefix="floodwall-", suffix=".txt", delete=False) as copy:
        copy.write("\n".join([*meters, *groups, *theirs, ""]))
    _run(*removal)
    try:
        for meter in meters:
            _ofctl("add-meter", bridge, meter)
        _ofctl("add-groups", bridge, "-", lines=groups)
        if theirs:
            _ofctl("del-flows", bridge)  # a standalone bridge has been given `NORMAL`
            if refusals := _add_entries(bridge, theirs):
                raise refusals[0]
    except InputError as error:
        raise InputError(
            f"{bridge} is not whole again: {error}. What it held is in {copy.name}"
        ) from error
    Path(copy.name).unlink()


def _add_entries(bridge: str, entries: list[str]) -> list[InputError]:
    """Add each entry in a version of OpenFlow that allows it. Returns why any was refused."""
    with suppress(InputError):
        _ofctl("add-flows", bridge, "-", lines=entries)
        return []
    if half := len(entries) // 2:
        return _add_entries(bridge, entries[:half]) + _add_entries(bridge, entries[half:])
    try:  # in 1.0, which is the laxer
        older = entries[0].replace("pop_vlan", "strip_vlan").replace("reset_counts", "")
        _run("ovs-ofctl", "add-flow", bridge, older)
    except InputError as error:
        return [error]
    return []


def _is_primary(target: str, record: str) -> bool:
    kind = _run("ovs-vsctl", "get", "controller", record, "type").strip()
    return kind == "primary" or (kind != "service" and not target.startswith("p"))


def _controllers(bridge: str) -> dict[str, str]:
    """The ids of a bridge's controller records, by their addresses."""
    records = re.findall(r"[\w-]+", _run("ovs-vsctl", "get", "bridge", bridge, "controller"))
    return {_run("ovs-vsctl", "get", "controller", r, "target").strip('"\n'): r for r in records}


def _meters_in(entries: str) -> set[int]:
    return set(map(int, re.findall(r"meter:(\d+)", entries)))


def _ofctl(*arguments: str, lines: list[str] | None = None) -> str:
    return _run("ovs-ofctl", "-O", "OpenFlow13", "--no-names", *arguments, lines=lines)


def _run(program: str, *arguments: str, lines: list[str] | None = None) -> str:
    command = [program, f"--timeout={TIMEOUT_S}", *arguments]
    text = "".join(f"{line}\n" for line in lines or ())
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    if done.returncode:
        raise InputError(done.stderr.strip().rpartition("\n")[2] or f"{program} failed")
    return done.stdout
