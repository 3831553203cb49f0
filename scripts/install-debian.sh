#!/bin/sh
# Installs those of the named Debian packages that are missing. Where it may not, it names the
# command and carries on: the demo and the tests work, or skip, without them.
set -eu

if ! command -v dpkg-query >/dev/null; then
    echo "Not a Debian system. For the lab, install the equivalents of: $*"
    exit 0
fi
missing=
for package in "$@"; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
        missing="$missing $package"
done
[ -n "$missing" ] || exit 0

if [ "$(id -u)" != 0 ]; then
    echo "For the lab, run: sudo apt-get install --no-install-recommends$missing"
    exit 0
fi
# Debian starts a server as it installs one. The lab runs its own, so none may listen on the host.
if [ ! -e /usr/sbin/policy-rc.d ]; then
    printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
    chmod +x /usr/sbin/policy-rc.d
    trap 'rm -f /usr/sbin/policy-rc.d' EXIT
fi
apt-get update -qq
# shellcheck disable=SC2086
DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
for server in mosquitto nginx-light; do
    case "$missing " in *" $server "*) update-rc.d "${server%-light}" disable ;; esac
done
