supply_conda() {
  type -P conda > /dev/null && return
  local release=https://github.com/conda-forge/miniforge/releases/latest/download
  local url=${CONDA_INSTALLER_URL:-$release/Miniforge3-$(uname)-$(uname -m).sh}
  local root=$workspace/.junglegrid/conda installer=$workspace/.junglegrid/miniforge.sh
  # Tasks know SkyPilot's place for it.
  [[ $JUNGLEGRID_DISPOSABLE == 1 ]] && root=~/miniconda3
  if [[ ! -x $root/bin/conda ]]; then
    echo "junglegrid: Installing conda, which this machine lacks." >&2
    mkdir -p "${installer%/*}" &&
      python3 -c 'import sys, urllib.request as r; r.urlretrieve(*sys.argv[1:])' "$url" "$installer" &&
      bash "$installer" -b -u -p "$root" > /dev/null ||
      fail "conda could not be installed. Give an --image that has it, or a CONDA_INSTALLER_URL."
  fi
  PATH+=:$root/bin
}

# `conda activate` is a function of the shell's, which `setup` and `run` have to inherit.
load_conda() {
  local base
  type -P conda > /dev/null && base=$("$(type -P conda)" info --base) || return 0
  # With another active, an environment would take that one's place, behind the job's Python.
  [[ $JUNGLEGRID_DISPOSABLE == 1 ]] || unset CONDA_PREFIX CONDA_SHLVL CONDA_DEFAULT_ENV
  unset VIRTUAL_ENV
  set -a
  . "$base/etc/profile.d/conda.sh"
  set +a
}
