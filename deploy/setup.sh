# shellcheck shell=bash
# What deploy/quickstart and tests/run share: installing what is missing, and building.
# Source it from the root of the checkout.

tools=$PWD/.tools
build_packages=(build-essential cmake ninja-build pkg-config bubblewrap libcurl4-openssl-dev
  libmicrohttpd-dev libzstd-dev libssl-dev libjansson-dev libinih-dev libsqlite3-dev libxxhash-dev
  libelf-dev libiberty-dev liblz4-dev libseccomp-dev libhiredis-dev libgnutls28-dev)
cuda_wheels=('nvidia-cuda-nvcc==13.0.*' 'nvidia-nvvm==13.0.*' 'nvidia-cuda-crt==13.0.*'
  'nvidia-cuda-runtime==13.0.*' 'nvidia-cuda-cccl==13.0.*')

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

need_packages() {
  local package missing=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "About to install with apt: ${missing[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends \
    "${missing[@]}" >/dev/null
}

need_python() {
  [[ -x $tools/python/bin/pip ]] && return
  need_packages python3-venv ca-certificates
  /usr/bin/python3 -m venv "$tools/python"
}

# need_conda PROGRAM PACKAGE: leaves the program in PATH, from conda-forge if it is not installed.
# Without micromamba it does without, except in CI.
need_conda() {
  PATH=$PATH:$tools/conda/$2/bin
  command -v "$1" >/dev/null && return
  if ! command -v micromamba >/dev/null; then
    echo "Tests that need $1 will be skipped. Install it, or micromamba, which can bring it." >&2
    [[ -z ${CI-} ]]
    return
  fi
  echo "About to install into $tools/conda/$2, from conda-forge: $2"
  micromamba create -q -y -p "$tools/conda/$2" -c conda-forge "$2" >/dev/null
}

# Leaves an nvcc in PATH. With none installed, it comes from NVIDIA's own packages on PyPI.
need_nvcc() {
  local toolkit=$tools/cuda/nvidia/cu13
  PATH=$PATH:/usr/local/cuda/bin:$toolkit/bin
  command -v nvcc >/dev/null && return
  need_python
  echo "About to install into $tools/cuda, under NVIDIA's licence: ${cuda_wheels[*]}"
  "$tools/python/bin/pip" install -q --target "$tools/cuda" "${cuda_wheels[@]}"
  # nvcc and CMake look for the libraries under these names.
  ln -sfn lib "$toolkit/lib64"
  ln -sf libcudart.so.13 "$toolkit/lib/libcudart.so"
}

# Ubuntu 24.04 lets a program make user namespaces only if an AppArmor profile says so.
need_sandbox() {
  bwrap --unshare-all --ro-bind / / true 2>/dev/null && return
  [[ $(cat /proc/sys/kernel/apparmor_restrict_unprivileged_userns 2>/dev/null) == 1 ]] || return 0
  echo "About to install /etc/apparmor.d/rnvcc-bwrap, which lets bubblewrap make user namespaces"
  as_root install -m 644 deploy/apparmor/rnvcc-bwrap /etc/apparmor.d/
  as_root apparmor_parser -r /etc/apparmor.d/rnvcc-bwrap
}

# build_in DIR [CMAKE_OPTION...]
build_in() {
  local generator=(-G Ninja)
  [[ -e $1/CMakeCache.txt ]] && generator=()
  cmake -S . -B "$1" "${generator[@]}" "${@:2}" >/dev/null
  cmake --build "$1" --parallel "$(nproc)" | sed '/^\[/d'
}

set_up() {
  need_packages "${build_packages[@]}"
  need_nvcc
  need_sandbox
}
