#!/usr/bin/env bash
# Unpacks conda-forge's build of actionlint into PREFIX/bin. Debian has none.
set -euo pipefail

package=https://conda.anaconda.org/conda-forge/linux-64/actionlint-1.7.12-h8bc977c_0.conda
sha256=1fff5ee0d83045ef90104ca83f52b4c44feb4ab2036fc7903fe9733f50721209

archive=$(mktemp)
trap 'rm -f "$archive"' EXIT
curl --fail --silent --show-error --location --output "$archive" $package
echo "$sha256 $archive" | sha256sum --check --quiet
unzip -p "$archive" 'pkg-*' | tar --extract --zstd --touch --directory "$1" bin/actionlint
