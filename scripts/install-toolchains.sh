#!/usr/bin/env bash
# Unpacks the compilers that pip can't install into one folder, which perf-sarif finds by itself.
# Needs Debian 12 or later, or Ubuntu 24.04 or later, on x86-64. Nothing is installed system-wide, except the
# few Debian packages below if they are missing.
set -euo pipefail

folder=${1:-${PERF_SARIF_TOOLCHAINS:-${XDG_DATA_HOME:-$HOME/.local/share}/perf-sarif/toolchains}}
keyring=/usr/share/keyrings/debian-archive-keyring.gpg

# From Debian 12. Its LLVM 22 has no OpenMP device runtime, so LLVM 19 is there to compile and link OpenMP programs.
compilers=(
  clang-22 libclang-cpp22 libclang-common-22-dev libllvm22 llvm-22 mlir-22-tools libmlir-22
  clang-19 libclang-cpp19 libclang-common-19-dev libllvm19 llvm-19 libomp-19-dev
  libedit2 libffi8 libicu72 libxml2 libz3-4 libbsd0 libmd0 libpfm4
)
# From Debian 13. Debian 12's HIP headers don't compile with a current clang.
hip_headers=libamdhip64-dev
# From conda-forge. Debian's device libraries are too old for gfx950 and gfx1201.
device_libraries=https://conda.anaconda.org/conda-forge/linux-64/rocm-device-libs-6.4.3-hc43e286_0.conda
device_libraries_sha256=40ffc06c3bd954d703d98287ef7c9d412684b5cbf6466d012accbed6d9cff1af
programs=(clang-22 mlir-opt-22 opt-22 llc-22 clang-19 llvm-link-19 opt-19 llc-19)

missing=()
for tool in g++ curl unzip zstd; do command -v $tool >/dev/null || missing+=("$tool"); done
[ -f $keyring ] || missing+=(debian-archive-keyring)
if [ ${#missing[@]} != 0 ]; then
  sudo=$([ "$(id -u)" = 0 ] || echo sudo)
  $sudo apt-get update -qq
  $sudo apt-get install -qq --no-install-recommends ca-certificates "${missing[@]}"
fi

stamp=$(sha256sum <"$0")
[ "$(cat "$folder/.complete" 2>/dev/null)" != "$stamp" ] || exit 0

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# unpack SUITE DESTINATION PACKAGE...: a private copy of apt's state leaves the machine's sources alone.
unpack() {
  local state=$scratch/$1 destination=$2
  mkdir -p "$state"/{lists/partial,cache,debs} "$destination"
  printf 'deb [signed-by=%s] http://deb.debian.org/%s main\n' \
    $keyring "debian $1" $keyring "debian-security $1-security" >"$state/sources.list"
  local apt=(
    apt-get -qq -o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=-
    -o "Dir::State::Lists=$state/lists" -o Dir::State::status=/dev/null -o "Dir::Cache=$state/cache"
    -o "APT::Sandbox::User=$(id -un)"
  )
  shift 2
  "${apt[@]}" update
  (cd "$state/debs" && "${apt[@]}" download "$@")
  for package in "$state"/debs/*.deb; do dpkg-deb --extract "$package" "$destination"; done
}

echo "Installing the toolchains into $folder" >&2
mkdir -p "$folder"
rm -rf "${folder:?}"/{.complete,debian,rocm,bin}
unpack bookworm "$folder/debian" "${compilers[@]}"
unpack trixie "$scratch/hip" $hip_headers
curl --fail --silent --show-error --location --output "$scratch/libraries.zip" $device_libraries
echo "$device_libraries_sha256 $scratch/libraries.zip" | sha256sum --check --quiet
mkdir -p "$scratch/libraries" "$folder"/{bin,rocm/amdgcn}
unzip -p "$scratch/libraries.zip" 'pkg-*' | tar --extract --zstd --directory "$scratch/libraries"
cp -r "$scratch"/hip/usr/{include,share} "$folder/rocm"
cp -rL "$(dirname "$(find "$scratch/libraries" -name ocml.bc -print -quit)")" "$folder/rocm/amdgcn/bitcode"

for program in "${programs[@]}"; do
  cat >"$folder/bin/$program" <<WRAPPER
#!/bin/sh
usr=\${0%/*}/../debian/usr
LD_LIBRARY_PATH=\$usr/lib/x86_64-linux-gnu:\$usr/lib/llvm-${program##*-}/lib exec "\$usr/bin/$program" "\$@"
WRAPPER
  chmod +x "$folder/bin/$program"
  "$folder/bin/$program" --version >/dev/null
done
echo "$stamp" >"$folder/.complete"
