# Sourced by the other scripts. `use_environment EXTRAS` makes .venv, installs the package there
# with those extras unless that is done already, and puts it first on the path.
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
    python -m pip install --quiet --disable-pip-version-check --no-compile --editable ".[$1]"
    cp pyproject.toml ".venv/installed-$1.toml"
  fi
}
