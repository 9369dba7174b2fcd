# Most images run as root, and have no sudo.
if [[ $EUID == 0 ]] && ! command -v sudo > /dev/null; then
  sudo() {
    while [[ $1 == -[EHn] ]]; do shift; done
    env "$@"
  }
  export -f sudo
fi
