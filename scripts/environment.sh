# Sourced by the other scripts. `use_environment EXTRAS` makes .venv, installs the package there
# with those extras unless that is done already, and puts it first on the path. A second
# argument names the function to install with.
use_environment() {
  if [ ! -x .venv/bin/python ]; then
    python=${PYTHON:-python3}
    if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
      echo "Python 3.11 or newer is needed. Name one with PYTHON=/path/to/python." >&2
      exit 1
    fi
    "$python" -m venv .venv || { rm -rf .venv; exit 1; }
  fi
  PATH="$PWD/.venv/bin:$PATH"
  # Python compiles the few modules that are used, once. pip would take a minute over all of them.
  unset PYTHONDONTWRITEBYTECODE
  if ! cmp -s pyproject.toml ".venv/installed-$1.toml"; then
    echo "Installing into .venv ..."
    "${2:-install_with_pip}" --editable ".[$1]"
    cp pyproject.toml ".venv/installed-$1.toml"
  fi
}

install_with_pip() {
  python -m pip install --quiet --disable-pip-version-check --no-compile "$@"
}

# Several times quicker. It reads none of pip's settings, so it is told of pip's folder of wheels,
# and pip takes over where others matter.
install_with_uv() {
  install_with_pip uv
  wheels=$(python -m pip config list | sed -n "s/.*\.find-links='\(.*\)'/\1/p" | head -n 1)
  uv pip install --quiet --python .venv/bin/python ${wheels:+--find-links "$wheels"} "$@" ||
    install_with_pip "$@"
}

# `install_python NAME SPEC` puts conda-forge's build in .tools/python-NAME.
install_python() {
  [ -x ".tools/python-$1/bin/python3" ] ||
    micromamba create --quiet --yes --prefix "$PWD/.tools/python-$1" \
      --override-channels --channel conda-forge "$2" >/dev/null
}
