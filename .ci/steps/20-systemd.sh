# systemd-analyze and systemd-socket-activate, without which the tests of deploy/systemd skip.
if ! command -v systemd-socket-activate >/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends systemd >/dev/null
fi
