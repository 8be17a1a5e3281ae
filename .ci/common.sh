# shellcheck shell=bash
# Installs missing packages and configures build folders, for the project's run scripts to source.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/dyn
job_count=${DYN_JOBS:-$(getconf _NPROCESSORS_ONLN)}
export CXX=${CXX:-g++}
export PYTHONDONTWRITEBYTECODE=1

fail() {
  echo "error: $*" >&2
  exit 1
}

has_command() { command -v "$1" >/dev/null; }

has_header() {
  # shellcheck disable=SC2086 # CXX and CXXFLAGS may each hold several words.
  printf '#if !__has_include(<%s>)\n#error\n#endif\n' "$1" | $CXX ${CXXFLAGS:-} -E -xc++ - &>/dev/null
}

# Looks for what a Debian package provides, so that a copy from anywhere else will do.
has_package() {
  case $1 in
    g++) has_command g++ || has_command "${CXX##* }" ;;
    ninja-build) has_command ninja ;;
    libeigen3-dev) pkg-config --exists eigen3 2>/dev/null ;;
    libboost-dev) has_header boost/hana.hpp ;;
    nlohmann-json3-dev) has_header nlohmann/json.hpp ;;
    doctest-dev) has_header doctest/doctest.h ;;
    libxbyak-dev) has_header xbyak/xbyak.h ;;
    libstb-dev) has_header stb/stb_image.h ;;
    libdlpack-dev) has_header dlpack/dlpack.h ;;
    libprotozero-dev) has_header protozero/pbf_reader.hpp ;;
    libonnx-testdata) [[ -d /usr/share/libonnx-testdata/data ]] ;;
    libicu-dev) pkg-config --exists icu-i18n 2>/dev/null ;;
    libcurl4-openssl-dev) pkg-config --exists libcurl 2>/dev/null ;;
    libsndfile1-dev) pkg-config --exists sndfile 2>/dev/null ;;
    libfftw3-dev) has_header fftw3.h ;;
    libzip-dev) pkg-config --exists libzip 2>/dev/null ;;
    zlib1g-dev) has_header zlib.h ;;
    opencl-c-headers) has_header CL/cl.h ;;
    pocl-opencl-icd) [[ -f /etc/OpenCL/vendors/pocl.icd ]] ;;
    openmpi-bin) has_command mpirun ;;
    dataset-fashion-mnist) [[ -d /usr/share/datasets/fashion-mnist ]] ;;
    llvm-19) has_command llvm-symbolizer-19 ;;
    bochs-term | *bios | isolinux | syslinux-common | libclblast1 | lib*-dev | llvm-*-dev | python3-*)
      [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]
      ;;
    *) has_command "$1" ;;
  esac
}

# Xbyak is optional, and Debian has it only for x86-64.
for_codegen=()
[[ $(uname -m) != x86_64 ]] || ! has_command apt-get || for_codegen=(libxbyak-dev)

# require [PACKAGE...]: installs whichever are missing of these and of what every build needs.
require() {
  local package missing=() as_root=(env DEBIAN_FRONTEND=noninteractive)
  for package in g++ meson ninja-build pkg-config libeigen3-dev libboost-dev "${for_codegen[@]}" "$@"; do
    has_package "$package" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  has_command apt-get || fail "install your system's equivalents of these Debian packages: ${missing[*]}"
  if ((EUID != 0)); then
    has_command sudo || fail "as root, run: apt-get install ${missing[*]}"
    as_root=(sudo "${as_root[@]}")
  fi
  echo "Installing ${missing[*]}" >&2
  # One unreachable package source need not stop the installation.
  "${as_root[@]}" apt-get update -qq >&2 || true
  "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2 ||
    fail "could not install ${missing[*]}"
}

# What the test programs need. PoCL runs OpenCL kernels on the processor.
# shellcheck disable=SC2034 # the scripts that source this use it
test_packages=(doctest-dev nlohmann-json3-dev libdlpack-dev libzip-dev libprotozero-dev libonnx-testdata
  opencl-c-headers pocl-opencl-icd libclblast1)

pytorch=$cache/pytorch

# conda_create WHAT FOLDER WAY_OUT PACKAGE...: makes a Python environment from conda-forge.
conda_create() {
  local conda
  conda=$(command -v micromamba mamba conda | head -n 1) || true
  [[ -n $conda ]] || fail "installing $1 needs micromamba, mamba or conda. Get one from
https://conda-forge.org/download/$3"
  echo "Installing $1 in $2" >&2
  "$conda" create --yes --quiet --prefix "$2" --override-channels --channel conda-forge \
    python=3.12 "${@:4}" >&2 || fail "could not install $1"
}

# install_pytorch [ADVICE]: makes $pytorch/bin/python one that has PyTorch.
install_pytorch() {
  [[ -f $pytorch/bin/torchrun ]] || conda_create PyTorch "$pytorch" "${1:-}" pytorch-cpu numpy
}

checksum() { printf '%s\n' "$@" | cksum | cut -d' ' -f1; }

# install_model_references: adds transformers, timm and ONNX Runtime to $pytorch, and leaves its PyTorch as it is.
install_model_references() {
  local conda list=$root/bench/models/requirements.txt stamp
  stamp=$pytorch/model-references-$(checksum "$(cat "$list")")
  install_pytorch "$@"
  [[ ! -f $stamp ]] || return 0
  echo "Installing transformers, timm and ONNX Runtime in $pytorch" >&2
  # timm needs torchvision, and PyPI's would bring its own PyTorch.
  if ! compgen -G "$pytorch/conda-meta/torchvision-*" >/dev/null; then
    conda=$(command -v micromamba mamba conda | head -n 1) || true
    [[ -n $conda ]] || fail "installing torchvision needs micromamba, mamba or conda"
    "$conda" install --yes --quiet --prefix "$pytorch" --override-channels --channel conda-forge \
      --freeze-installed 'torchvision=*=cpu*' >&2 || fail "could not install torchvision"
  fi
  "$pytorch/bin/python" -m pip install --quiet --requirement "$list" >&2 || fail "could not install $list"
  touch "$stamp"
}

quietly() {
  local output
  output=$("$@" 2>&1) && return
  echo "$output" >&2
  return 1
}

# configure NAME [MESON_OPTION...]: sets $build to a folder configured with these options, and locks it.
configure() {
  local name=$1 parent=${DYN_BUILD_DIR:-$cache/build/$(basename "$root")-$(checksum "$root")}
  shift
  # Meson reads the compiler and its flags only once, so each choice of them has its own folder.
  build=$parent/$name-$(checksum "$root" "$CXX" "${CXXFLAGS:-}" "${LDFLAGS:-}" "$@")
  mkdir -p "$build" || fail "cannot build in $parent; set DYN_BUILD_DIR to a writable folder"
  build=$(cd "$build" && pwd -P)
  exec 9>"$build/lock"
  if has_command flock && ! flock --nonblock 9; then
    echo "Waiting for another run in $build" >&2
    flock 9
  fi
  [[ -f $build/build.ninja ]] || quietly meson setup "$build" "$root" -Doptimization=2 -Ddebug=false \
    -Dtests=disabled -Dexamples=disabled -Dbench=disabled "$@" || fail "Meson could not configure $build"
}

# look_again_for TEXT: reconfigures $build unless its rules hold TEXT, which a package installed since would add.
look_again_for() {
  grep -qF -e "$1" "$build/build.ninja" || quietly meson setup --reconfigure "$build" "$root" ||
    fail "Meson could not configure $build"
}

# Lets Open MPI run as root and on few cores, and keeps its ranks on this machine, in shared memory.
use_local_mpi() {
  export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
  export OMPI_MCA_plm=isolated OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader
  export OMPI_MCA_btl_vader_single_copy_mechanism=none OMPI_MCA_mpi_yield_when_idle=1
}

# compile TARGET...: builds these targets in $build, and unlocks it.
compile() {
  ninja -C "$build" -j "$job_count" "$@" >&2 || fail "the build failed"
  exec 9>&-
}

# configure_native NAME [MESON_OPTION...]: as configure, for this machine's instruction set.
configure_native() { configure "$@" "-Dcpp_args=-march=native ${CXXFLAGS:-}"; }

# One folder for both, so that CI compiles the core and the catalogue of ops for them once.
configure_programs() { configure_native programs -Dexamples=enabled -Dbench=enabled; }

# tally LOG COMMAND...: runs a command that ends with "N passed, N failed", and appends its counts to LOG.
tally() {
  local log=$1 output status=0 passed=0 failed=0
  shift
  output=$(mktemp)
  "$@" | tee "$output" || status=$?
  if [[ $(tail -n 1 "$output") =~ ^([0-9]+)\ passed,\ ([0-9]+)\ failed$ ]]; then
    passed=${BASH_REMATCH[1]} failed=${BASH_REMATCH[2]}
  fi
  if ((failed == 0 && (status != 0 || passed == 0))); then failed=1; fi
  echo "$passed $failed" >>"$log"
  rm "$output"
}

# doctest_counts FILE: restates the counts in a doctest program's output as "N passed, N failed".
doctest_counts() {
  sed -nE 's/.*test cases:.*\| *([0-9]+) passed \| *([0-9]+) failed.*/\1 passed, \2 failed/p' "$1"
}

# print_total LOG: prints the sum of the counts in LOG, and fails if any test did.
print_total() {
  awk '{ passed += $1; failed += $2 } END { printf "%d passed, %d failed\n", passed, failed; exit failed > 0 }' "$1"
}
