#!/usr/bin/env bash
# Installs those of the named Debian or Ubuntu packages that are missing, and says so first.
set -euo pipefail

if ! command -v apt-get >/dev/null; then
  echo "This is not Debian or Ubuntu. Install its equivalents of: $*"
  exit 0
fi

missing=()
for package in "$@"; do
  [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
    missing+=("$package")
done
((${#missing[@]} > 0)) || exit 0

echo "Installing with apt-get: ${missing[*]}"
as_root=(env DEBIAN_FRONTEND=noninteractive)
((EUID == 0)) || as_root=(sudo "${as_root[@]}")
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" apt-get install -qq --yes --no-install-recommends "${missing[@]}" >/dev/null
