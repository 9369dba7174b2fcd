tools=$workspace/.junglegrid/tools

# supply PROGRAM PACKAGE: installs it for this job alone, unless the machine has it.
supply() {
  type -P "$1" > /dev/null && return
  [[ -e $tools/$2/bin/$1 ]] || python3 -m pip install --quiet --target "$tools/$2" "$2" >&2 ||
    fail "The task needs $1, which could not be installed. Give an --image that has it."
  PATH+=:$tools/$2/bin
}
