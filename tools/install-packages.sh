#!/bin/sh
# Installs the Debian packages that a make target lacks. Usage: install-packages.sh python|demo|test
set -eu
[ -z "${SKIP_PACKAGES:-}" ] || exit 0

demo="gcc libc6-dev make libelf1 debian-archive-keyring util-linux xz-utils
	qemu-system-arm gcc-aarch64-linux-gnu libc6-dev-arm64-cross"
test="$demo qemu-system-x86 qemu-user gcc-arm-linux-gnueabihf libc6-dev-armhf-cross
	python3 git gpg gpg-agent systemtap-sdt-dev systemtap-doc systemtap-common
	clang-19 llvm-19 bpftool lld-19 mold gdb gdb-multiarch golang-go g++ g++-aarch64-linux-gnu g++-arm-linux-gnueabihf dwz debuginfod iproute2 zstd strace
	openssh-client minisign ansible-core uftrace chromium man-db zsh fish openssl
	libclang-rt-19-dev bc bison flex libssl-dev libelf-dev kmod time"

case $1 in
python)
	if python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 11))' 2> /dev/null; then
		exit 0
	fi
	wanted="python3 python3-venv"
	;;
demo) wanted=$demo ;;
test) wanted=$test ;;
esac

# An ARM host's own compiler is the cross compiler for its architecture.
case $(uname -m) in
aarch64) wanted=$(echo "$wanted" | sed 's/g[c+]*-aarch64-linux-gnu//g; s/libc6-dev-arm64-cross//') ;;
esac

if ! command -v dpkg-query > /dev/null || ! command -v apt-get > /dev/null; then
	echo "This is not Debian, so nothing is installed for you. You need Python 3.11 or later," >&2
	echo "apt and dpkg (to fetch the built-in targets), and your distribution's equivalents of:" >&2
	echo "   " $wanted >&2
	echo "Once they are there, run make again with SKIP_PACKAGES=1." >&2
	exit 1
fi

missing=
for package in $wanted; do
	dpkg-query -W -f '${Status}\n' "$package" 2> /dev/null | grep -q 'ok installed' ||
		missing="$missing $package"
done
[ -n "$missing" ] || exit 0

echo "Installing these Debian packages:$missing"
sudo=
if [ "$(id -u)" != 0 ]; then
	if ! command -v sudo > /dev/null; then
		echo "That takes root. As root, run: apt-get install --no-install-recommends$missing" >&2
		exit 1
	fi
	sudo=sudo
fi
$sudo apt-get update -qq
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $missing
